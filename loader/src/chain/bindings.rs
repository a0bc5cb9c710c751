//! Turns the kernel ids in linked code into descriptors.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};

use bpfapp_fuse::{Instruction, SEGMENT_ARRAY};

use super::members::Members;
use crate::blueprint::{Reference, is_module_call, translate};
use crate::{Error, Subject};

/// The descriptors that one program's code names. They are opened program by program because a
/// whole chain can use more maps than a process may have open.
#[derive(Default)]
pub struct Bindings {
    open: HashMap<(Reference, i32), OwnedFd>,
    /// Indexed by the offset field of kfunc calls.
    pub modules: Vec<RawFd>,
}

impl Bindings {
    pub fn open(
        code: &mut [Instruction],
        members: &Members,
        array: Option<BorrowedFd>,
    ) -> Result<Self, Error> {
        let mut bindings = Self::default();
        translate(code, |reference, id| match (reference, array) {
            (Reference::Map, Some(array)) if id == SEGMENT_ARRAY => Ok(array.as_raw_fd()),
            _ => bindings.descriptor(reference, id, members),
        })?;
        if code.iter().any(is_module_call) {
            // Offset zero stands for the kernel itself.
            bindings.modules.push(0);
            for &id in &members.modules {
                let fd = bindings.descriptor(Reference::Module, id as i32, members)?;
                bindings.modules.push(fd);
            }
        }
        Ok(bindings)
    }

    fn descriptor(
        &mut self,
        reference: Reference,
        id: i32,
        members: &Members,
    ) -> Result<RawFd, Error> {
        let vacant = match self.open.entry((reference, id)) {
            Entry::Occupied(open) => return Ok(open.get().as_raw_fd()),
            Entry::Vacant(vacant) => vacant,
        };
        let (what, opened) = match reference {
            Reference::Map => ("map", bpf::map_by_id(id as u32)),
            Reference::Module => ("module BTF", bpf::btf_by_id(id as u32)),
        };
        let fd = opened.map_err(|error| {
            user(members, reference, id).cannot(format_args!("open its {what} {id}"), error)
        })?;
        Ok(vacant.insert(fd).as_raw_fd())
    }
}

/// The first member that names the kernel object `id`.
fn user(members: &Members, reference: Reference, id: i32) -> Subject {
    let found = members.blueprints.iter().position(|blueprint| {
        let stop_at_it = |kind, number| ((kind, number) != (reference, id)).then_some(number);
        let in_code = translate(&mut blueprint.code.clone(), |k, n| stop_at_it(k, n).ok_or(()));
        let mut called = blueprint.header.modules.values();
        in_code.is_err() || reference == Reference::Module && called.any(|&m| m == id as u32)
    });
    found.map_or(Subject::Object, Subject::Member)
}
