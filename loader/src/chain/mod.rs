//! Links the blueprints of XDP or TC programs into a chain, and loads it.

mod bindings;
mod members;
mod types;

use std::os::fd::{AsFd, OwnedFd};

use bpf::{MapDefinition, ProgramDefinition};
use bpfapp_fuse::{Linked, Placement, Plan, Problem, SEGMENT_ARRAY, member_slot};
use libbpf_sys as c;

use self::bindings::Bindings;
use self::members::Members;
use crate::pins::Pins;
use crate::{Cause, ChainLoad, Error, LoadedChain, Subject, verifier};

/// Loads a chain and pins it as `program` in the request's directory. A chain that makes tail calls
/// of its own also pins `segments`, which must stay for as long as the chain runs.
pub fn load_chain(request: &ChainLoad) -> Result<LoadedChain, Error> {
    crate::libbpf::messages::collect();
    crate::note::check_names().map_err(|error| Subject::Object.cannot("try the kernel", error))?;
    let members = Members::read(request)?;
    let mut chain = Chain { plan: members.plan(request)?, members, array: None };
    let program = chain.load_segments()?;
    let placements = (0..request.members.len()).map(|member| chain.plan.placement(member));
    let placements: Vec<_> = placements.collect();
    for (member, &placement) in placements.iter().enumerate() {
        if placement == Placement::Separate {
            let subject = Subject::Member(member);
            chain.store(&subject, member_slot(member), chain.separate(member)?)?;
        }
    }

    let mut pins = Pins::default();
    if let Some(array) = &chain.array {
        pins.add(&Subject::Object, array, &request.directory.join("segments"))?;
    }
    let path = request.directory.join("program");
    pins.add(&Subject::Object, program, &path)?;
    pins.keep();
    Ok(LoadedChain {
        inlined: (placements.iter().map(|&p| p == Placement::Inlined)).collect(),
        segments: chain.plan.segments().len(),
    })
}

struct Chain {
    members: Members,
    plan: Plan,
    /// The later segments and the separate members; made when first needed.
    array: Option<OwnedFd>,
}

impl Chain {
    /// Gives the first segment. Works from the last one, so that each tail call is compiled with
    /// its target in place rather than patched afterwards.
    fn load_segments(&mut self) -> Result<OwnedFd, Error> {
        let mut done = 0;
        loop {
            let segment = self.plan.segments().len() - 1 - done;
            let linked = self.plan.link(segment);
            let slot = linked.slot;
            if linked.code.iter().any(|i| i.map() == Some(SEGMENT_ARRAY)) {
                self.array()?;
            }
            match (self.load_segment(segment, linked)?, slot) {
                (Ok(program), None) => return Ok(program),
                (Ok(program), Some(slot)) => {
                    self.store(&Subject::Object, slot, program)?;
                    done += 1;
                }
                (Err(refusal), _) => self.plan.loosen(segment).map_err(|error| {
                    let subject = Subject::Member(error.member);
                    match error.problem {
                        Problem::Refused => subject.refused(format_args!("{error}: {refusal}")),
                        _ => subject.refused(error),
                    }
                })?,
            }
        }
    }

    /// The inner error is a refusal that another arrangement of the members may avoid.
    fn load_segment(
        &self,
        segment: usize,
        mut linked: Linked,
    ) -> Result<Result<OwnedFd, Error>, Error> {
        let members = self.plan.segments()[segment].clone();
        let mut joined = members.filter(|&m| self.plan.placement(m) != Placement::Separate);
        let first_joined = joined.next();
        let array = self.array.as_ref().map(AsFd::as_fd);
        let bindings = Bindings::open(&mut linked.code, &self.members, array)?;

        let loaded = types::describe(&linked.functions, &self.members)
            .map_err(|error| Subject::Object.cannot("describe the chain's functions", error))
            .and_then(|types| {
                let definition = ProgramDefinition {
                    // Members of one segment are alike in the one thing that the kernel asks of a
                    // licence. The glue asks nothing.
                    license: first_joined
                        .map_or("", |m| &self.members.blueprints[m].header.license),
                    code: &linked.code,
                    btf: types.as_ref().map(|types| types.btf.as_fd()),
                    functions: types.as_ref().map_or(&[], |types| &types.functions),
                    modules: &bindings.modules,
                    ..self.members.definition()
                };
                match bpf::load_program(&definition, None) {
                    Ok(program) => Ok(program),
                    // Another arrangement follows, so a log would only double the wait.
                    Err(error) if first_joined.is_some() && Cause::of(&error) == Cause::Refused => {
                        Err(Subject::Object.cannot("load the chain", error))
                    }
                    // Only the log tells a lack of memory from a program that is too complex.
                    Err(_) => verifier::load(&Subject::Object, &definition),
                }
            });
        match loaded {
            Err(error) if error.cause == Cause::Transient => Err(error),
            loaded => Ok(loaded),
        }
    }

    /// The member as a program that the chain's array can hold.
    fn separate(&self, member: usize) -> Result<OwnedFd, Error> {
        let (subject, blueprint) = (Subject::Member(member), &self.members.blueprints[member]);
        if blueprint.header.frags == self.members.frags
            && let Ok(program) = bpf::program_by_id(blueprint.header.program_id)
        {
            return Ok(program);
        }
        // The program's own BTF object, if it is still there: to the kernel, a copy has other types.
        let btf = (!blueprint.btf.is_empty())
            .then(|| {
                bpf::btf_by_id(blueprint.header.btf_id).or_else(|_| bpf::load_btf(&blueprint.btf))
            })
            .transpose()
            .map_err(|error| subject.cannot("load its BTF", error))?;
        let mut code = blueprint.code.clone();
        let bindings = Bindings::open(&mut code, &self.members, None)?;
        let definition = ProgramDefinition {
            name: &blueprint.header.name,
            license: &blueprint.header.license,
            code: &code,
            btf: btf.as_ref().map(AsFd::as_fd),
            functions: &blueprint.functions,
            lines: &blueprint.lines,
            modules: &bindings.modules,
            ..self.members.definition()
        };
        verifier::load(&subject, &definition)
    }

    fn array(&mut self) -> Result<&OwnedFd, Error> {
        let array = match self.array.take() {
            Some(array) => array,
            None => bpf::create_map(&MapDefinition {
                name: "bpfapp_segments",
                map_type: c::BPF_MAP_TYPE_PROG_ARRAY,
                key_size: 4,
                value_size: 4,
                max_entries: 2 * self.members.blueprints.len() as u32,
                ..MapDefinition::default()
            })
            .map_err(|error| Subject::Object.cannot("create the chain's program array", error))?,
        };
        Ok(self.array.insert(array))
    }

    fn store(&mut self, subject: &Subject, slot: u32, program: OwnedFd) -> Result<(), Error> {
        bpf::set_program(self.array()?.as_fd(), slot, program.as_fd())
            .map_err(|error| subject.cannot("put it in the chain's program array", error))
    }
}
