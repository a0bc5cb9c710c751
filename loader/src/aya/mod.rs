//! Loads an object that aya-obj parses and relocates.
//!
//! aya's own loader is not used: it parses the kernel's BTF whether or not the object needs it,
//! writes to reused data sections, and does not give out the relocated instructions.

mod maps;
mod rename;
mod section;

use std::collections::{BTreeMap, HashSet};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::{io, iter, mem, panic};

use aya_obj::btf::BtfFeatures;
use aya_obj::{Function, Map, Object, Program};
use bpf::ProgramDefinition;
use bpfapp_fuse::Instruction;

use crate::btf::Btf;
use crate::load::{Loaded, Maps};
use crate::program::Kernel;
use crate::{Cause, Error, Load, ProgramLoad, Subject, elf};

/// An object's BTF, once the kernel has accepted it.
struct Types {
    parsed: Btf,
    loaded: OwnedFd,
}

pub fn load(bytes: &[u8], request: &Load, reused: &Maps) -> Result<Loaded, Error> {
    let damaged = || io::Error::other("its section names are damaged");
    let renamed = guarded(&Subject::Object, || rename::tc_sections(bytes).ok_or_else(damaged))?;
    let mut object = guarded(&Subject::Object, || Object::parse(&renamed))?;
    let mut definitions: BTreeMap<_, _> = mem::take(&mut object.maps).into_iter().collect();
    request.check_maps(|name| definitions.contains_key(name))?;
    definitions.retain(|_, map| maps::is_created(map));

    let types = load_types(&mut object)?;
    if object.has_btf_relocations() {
        let kernel = guarded(&Subject::Object, aya_obj::btf::Btf::from_sys_fs)?;
        guarded(&Subject::Object, || object.relocate_btf(&kernel))?;
    }

    let mut new_maps = Maps::new();
    let mut descriptors = Vec::new();
    for (name, map) in &definitions {
        let fd = match reused.get(name) {
            Some(fd) => fd,
            None => {
                let fd = maps::create(name, map, request, types.as_ref())?;
                new_maps.entry(name.clone()).or_insert(fd)
            }
        };
        descriptors.push((name.as_str(), fd.as_raw_fd(), map));
    }

    let mut linker = Linker::new(object, &descriptors);
    let kernel = Kernel::default();
    let mut programs = Vec::new();
    for wanted in &request.programs {
        let (program, function) = linker.link(wanted)?;
        let section = elf::section_name(bytes, program.section_index).unwrap_or_default();
        let (code, functions, lines) = records(&function);
        let (program_type, attach_type) = section::types(&program.section);
        let definition = ProgramDefinition {
            name: &wanted.name,
            program_type,
            attach_type,
            flags: section::flags(&program.section),
            license: &program.license.to_string_lossy(),
            code: &code,
            btf: types.as_ref().map(|types| types.loaded.as_fd()),
            functions: &functions,
            lines: &lines,
            ..ProgramDefinition::default()
        };
        programs.push(kernel.load(wanted, section, definition)?);
    }
    Ok(Loaded { new_maps, programs })
}

/// Runs a step of aya-obj, which panics on some malformed objects.
fn guarded<T, E: std::error::Error>(
    subject: &Subject,
    step: impl FnOnce() -> Result<T, E>,
) -> Result<T, Error> {
    let reason = match panic::catch_unwind(panic::AssertUnwindSafe(step)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => iter::successors(Some(&error as &dyn std::error::Error), |e| e.source())
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(": "),
        Err(_) => "its parts contradict each other".into(),
    };
    Err(subject.refused(format_args!("cannot read the object: {reason}; build it again")))
}

/// Most programs run without BTF, and compilers emit some that the kernel refuses, so a refusal is
/// left for the verifier to find fault with.
fn load_types(object: &mut Object) -> Result<Option<Types>, Error> {
    // Every supported kernel has all of these but the fourth: data sections with no variables.
    let features = BtfFeatures::new(true, true, true, false, true, true, true, true);
    let fixed = guarded(&Subject::Object, || {
        let btf = object.fixup_and_sanitize_btf(&features);
        btf.map(|btf| btf.map(|btf| btf.to_bytes()))
    });
    let Ok(Some(bytes)) = fixed else {
        return Ok(None);
    };
    let types = bpf::load_btf(&bytes).and_then(|loaded| {
        let parsed = Btf::parse(&bytes)?;
        Ok(Types { parsed, loaded })
    });
    match types {
        Err(error) if Cause::of(&error) == Cause::Transient => {
            Err(Subject::Object.cannot("load its BTF", error))
        }
        types => Ok(types.ok()),
    }
}

/// Relocates function by function, since aya-obj stops at the first one that is broken, used or not.
struct Linker {
    object: Object,
    programs: BTreeMap<String, Program>,
    code_sections: HashSet<usize>,
    /// Why a function was left out, by its key.
    broken: BTreeMap<(usize, u64), Error>,
}

impl Linker {
    fn new(mut object: Object, maps: &[(&str, RawFd, &Map)]) -> Self {
        let code_sections = object.functions.keys().map(|key| key.0).collect();
        let (mut sound, mut broken) = (BTreeMap::new(), BTreeMap::new());
        for (key, function) in mem::take(&mut object.functions) {
            object.functions = BTreeMap::from([(key, function)]);
            let relocate = || object.relocate_maps(maps.iter().copied(), &code_sections);
            match guarded(&Subject::Object, relocate) {
                Ok(()) => sound.extend(object.functions.pop_first()),
                Err(error) => drop(broken.insert(key, error)),
            }
        }
        object.functions = sound;
        Self { programs: object.programs.drain().collect(), object, code_sections, broken }
    }

    /// Gives the program with its subprograms appended.
    fn link(&mut self, wanted: &ProgramLoad) -> Result<(Program, Function), Error> {
        let subject = wanted.subject();
        let program = (self.programs.get(&wanted.name).cloned())
            .ok_or_else(|| subject.refused("the object has no such program"))?;
        let key = program.function_key();
        if let Some(error) = self.broken.get(&key) {
            return Err(subject.refused(error));
        }
        let unlinked = self.object.functions.get(&key).cloned();
        self.object.programs = [(wanted.name.clone(), program.clone())].into();
        guarded(&subject, || self.object.relocate_calls(&self.code_sections))?;
        // Put back, as a request may name a program twice, with two targets.
        let linked = unlinked.and_then(|unlinked| self.object.functions.insert(key, unlinked));
        let linked = linked.ok_or_else(|| subject.refused("the object has no code for it"))?;
        Ok((program, linked))
    }
}

/// The instructions, the function info and the line info.
fn records(function: &Function) -> (Vec<Instruction>, Vec<[u32; 2]>, Vec<[u32; 4]>) {
    let code = (function.instructions.iter())
        .map(|i| Instruction::new(i.code, i.dst_reg(), i.src_reg(), i.off, i.imm));
    let functions = (function.func_info.func_info.iter()).map(|f| [f.insn_off, f.type_id]);
    let lines = (function.line_info.line_info.iter())
        .map(|l| [l.insn_off, l.file_name_off, l.line_off, l.line_col]);
    (code.collect(), functions.collect(), lines.collect())
}
