//! Loads a struct_ops table. libbpf fills one only as it attaches it, which is the daemon's job.

use std::os::fd::{AsFd, AsRawFd};

use bpfapp_object::Operations;
use libbpf_rs::{OpenMapMut, OpenObject};

use super::{load_program, raw};
use crate::program::{Kernel, LoadedProgram};
use crate::{Error, ProgramLoad};

/// Without this flag, filling the map would register the table at once, and for good.
pub fn enable(map: &mut OpenMapMut) -> libbpf_rs::Result<()> {
    map.set_autocreate(true)?;
    map.set_map_flags(map.map_flags() | libbpf_sys::BPF_F_LINK)
}

pub fn load(
    object: &OpenObject,
    wanted: &ProgramLoad,
    table: &Operations,
    license: &str,
    kernel: &Kernel,
) -> Result<LoadedProgram, Error> {
    let subject = wanted.subject();
    let map = (object.maps().find(|map| map.name() == wanted.name.as_str()))
        .ok_or_else(|| subject.refused("the object has no such table"))?;
    let mut value = vec![0; map.value_size() as usize];
    let map = raw::map_descriptor(&map).map_err(|error| subject.cannot("keep it open", error))?;

    let layout = kernel.layout_of(&subject, table)?;
    let mut set = |member: &String, bytes: &[u8]| {
        let place = layout.get(member).and_then(|at| value.get_mut(*at..at + bytes.len()));
        let lacks = || {
            subject
                .refused(format_args!("this kernel's {} has no member {member}", table.type_name))
        };
        place.map(|place| place.copy_from_slice(bytes)).ok_or_else(lacks)
    };
    for (member, bytes) in &table.settings {
        set(member, bytes)?;
    }
    let mut functions = Vec::new();
    for (member, name) in &table.functions {
        let function = Some(table.type_name.clone());
        let wanted =
            ProgramLoad { name: name.clone(), function, companion: None, ..wanted.clone() };
        let loaded = load_program(object, &wanted, license, kernel)?.program;
        set(member, &i64::from(loaded.as_raw_fd()).to_ne_bytes())?;
        functions.push(loaded);
    }
    bpf::write_array(map.as_fd(), 0, &value).map_err(|error| {
        subject.cannot("fill the table, whose name and required functions the kernel checks", error)
    })?;
    let program =
        functions.into_iter().next().ok_or_else(|| subject.refused("it has no function"))?;
    Ok(LoadedProgram { program, blueprint: None, table: Some(map) })
}
