//! Reads the blueprints of a chain's members, and checks that they can share it.

use std::collections::BTreeSet;
use std::os::fd::AsRawFd;

use bpf::ProgramDefinition;
use bpfapp_fuse::instruction::pseudo;
use bpfapp_fuse::{Member, Plan};
use libbpf_sys as c;

use crate::blueprint::{Blueprint, is_module_call};
use crate::{ChainLoad, Error, Hook, Subject, note};

/// The kernel's `license_is_gpl_compatible`.
const GPL_COMPATIBLE: [&str; 6] =
    ["GPL", "GPL v2", "GPL and additional rights", "Dual BSD/GPL", "Dual MIT/GPL", "Dual MPL/GPL"];

/// The starts of the names of kfuncs that tie a program to being whole. An exception would unwind
/// the chain too, past the later members; allocations name a type by its id in the program's BTF.
const STANDALONE_KFUNCS: [&[u8]; 3] = [b"bpf_throw", b"bpf_obj_new", b"bpf_percpu_obj_new"];

pub struct Members {
    pub hook: Hook,
    /// In their code, the offset of a kfunc call is an index into `modules`, counted from one.
    pub blueprints: Vec<Blueprint>,
    /// The ids of the BTF of modules.
    pub modules: Vec<u32>,
    pub frags: bool,
}

impl Members {
    pub fn read(request: &ChainLoad) -> Result<Self, Error> {
        if request.members.is_empty() {
            return Err(Subject::Object.refused("a chain needs at least one member"));
        }
        let mut members =
            Self { hook: request.hook, blueprints: Vec::new(), modules: Vec::new(), frags: true };
        for (index, member) in request.members.iter().enumerate() {
            let subject = Subject::Member(index);
            let bytes = note::read_by_id(member.blueprint).map_err(|error| {
                // Its application loads a lost blueprint again, or leaves.
                let is_lost = error.kind() == std::io::ErrorKind::NotFound;
                let error = subject.cannot("read its blueprint", error);
                Error {
                    cause: if is_lost { crate::Cause::Transient } else { error.cause },
                    ..error
                }
            })?;
            Blueprint::decode(&bytes)
                .and_then(|blueprint| members.add(blueprint))
                .map_err(|message| subject.refused(message))?;
        }
        members.check_frags()?;
        Ok(members)
    }

    fn add(&mut self, mut blueprint: Blueprint) -> Result<(), String> {
        let (program_type, attach_type) = self.types();
        if blueprint.header.program_type != program_type {
            let [is, wanted] =
                [blueprint.header.program_type, program_type].map(bpf::program_type_name);
            return Err(format!("its type is {is}, and this hook runs {wanted}"));
        }
        if blueprint.header.attach_type != attach_type {
            return Err("it is built to run from a devmap or cpumap, not on an interface".into());
        }
        for call in blueprint.code.iter_mut().filter(|i| is_module_call(i)) {
            let module =
                (blueprint.header.modules.get(&call.offset)).ok_or("its blueprint is damaged")?;
            if !self.modules.contains(module) {
                self.modules.push(*module);
            }
            let index = self.modules.iter().take_while(|&m| m != module).count();
            call.offset = index as i16 + 1;
        }
        self.frags &= blueprint.header.frags;
        self.blueprints.push(blueprint);
        Ok(())
    }

    /// A map that can hold programs takes on the frags flag of its first user, for good.
    fn check_frags(&self) -> Result<(), Error> {
        let Some(plain) = self.blueprints.iter().find(|blueprint| !blueprint.header.frags) else {
            return Ok(());
        };
        let holds_programs = |id: i32| {
            let info = bpf::map_by_id(id as u32).and_then(|map| bpf::map_info(map.as_raw_fd()));
            matches!(
                info.map(|info| info.type_),
                Ok(c::BPF_MAP_TYPE_PROG_ARRAY
                    | c::BPF_MAP_TYPE_DEVMAP
                    | c::BPF_MAP_TYPE_DEVMAP_HASH
                    | c::BPF_MAP_TYPE_CPUMAP)
            )
        };
        let is_bound = |blueprint: &Blueprint| {
            let maps = blueprint.code.iter().filter_map(|i| i.map());
            blueprint.header.frags && BTreeSet::from_iter(maps).into_iter().any(holds_programs)
        };
        match self.blueprints.iter().position(is_bound) {
            None => Ok(()),
            Some(member) => Err(Subject::Member(member).refused(format_args!(
                "it is a frags program with a program array, devmap or cpumap, so the kernel does \
                 not let it share a hook with \"{}\", which is not; build both as xdp.frags, or \
                 neither",
                plain.header.name
            ))),
        }
    }

    pub fn plan(&self, request: &ChainLoad) -> Result<Plan, Error> {
        let members = self.blueprints.iter().zip(&request.members);
        let members = members.map(|(blueprint, member)| Member {
            code: blueprint.code.clone(),
            proceed_on: member.proceed_on.clone(),
            gpl: GPL_COMPATIBLE.contains(&blueprint.header.license.as_str()),
            verifier_cost: blueprint.header.verifier_cost,
            standalone: is_standalone(blueprint),
        });
        let hook = match self.hook {
            Hook::Xdp => bpfapp_fuse::Hook::Xdp,
            Hook::Tc => bpfapp_fuse::Hook::Tc,
        };
        Plan::new(hook, members.collect())
            .map_err(|error| Subject::Member(error.member).refused(error))
    }

    pub fn name(&self) -> &str {
        match self.blueprints.as_slice() {
            [only] => &only.header.name,
            _ => "bpfapp_chain",
        }
    }

    /// What all programs of the chain have in common.
    pub fn definition(&self) -> ProgramDefinition<'_> {
        let (program_type, attach_type) = self.types();
        ProgramDefinition {
            name: self.name(),
            program_type,
            attach_type,
            flags: u32::from(self.frags) * c::BPF_F_XDP_HAS_FRAGS,
            ..ProgramDefinition::default()
        }
    }

    fn types(&self) -> (u32, u32) {
        match self.hook {
            Hook::Xdp => (c::BPF_PROG_TYPE_XDP, c::BPF_XDP),
            Hook::Tc => (c::BPF_PROG_TYPE_SCHED_CLS, 0),
        }
    }
}

/// Goes by the names in the object's BTF, since telling which kfunc a call is would take the
/// kernel's. That errs only towards keeping a program separate.
fn is_standalone(blueprint: &Blueprint) -> bool {
    let is_named = |string: &[u8]| STANDALONE_KFUNCS.iter().any(|k| string.starts_with(k));
    blueprint.code.iter().any(|i| i.is_call(pseudo::KFUNC))
        && (blueprint.btf.is_empty() || blueprint.btf.split(|&byte| byte == 0).any(is_named))
}
