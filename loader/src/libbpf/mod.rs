//! Loads an object with libbpf.
//!
//! libbpf only prepares the object. Its own last step would write to a reused program array, and
//! close the module BTF that a blueprint has to name.

pub mod messages;
mod operations;
mod raw;

use std::collections::{BTreeSet, HashMap};
use std::os::fd::AsFd;

use bpf::ProgramDefinition;
use bpfapp_object::Operations;
use libbpf_rs::{MapType, ObjectBuilder, OpenMap, OpenMapMut, OpenObject};
use libbpf_rs::{OpenProgram, ProgramType};
use libbpf_sys::{BPF_F_MMAPABLE, BPF_F_RDONLY_PROG};

use self::messages::{explain, explain_wrapped};
use crate::load::{Loaded, Maps, stack_map_size};
use crate::program::{Kernel, LoadedProgram};
use crate::{Cause, Error, Load, ProgramLoad, Subject, elf};

pub fn load(mut bytes: Vec<u8>, request: &Load, reused: &Maps) -> Result<Loaded, Error> {
    let names: Vec<_> = request.programs.iter().map(|p| p.name.as_str()).collect();
    let tables =
        Operations::read(&bytes, &names).map_err(|error| Subject::Object.refused(error))?;
    let kernel = Kernel::default();
    let mut names: Vec<_> = names.into_iter().filter(|name| !tables.contains_key(*name)).collect();
    for (name, table) in &tables {
        // Before libbpf, whose error would not say that it is the kernel that lacks something.
        kernel.layout_of(&Subject::Program(name.clone()), table)?;
        names.extend(table.functions.iter().map(|(_, function)| function.as_str()));
    }
    bpfapp_object::weaken_unused_externs(&mut bytes, &names)
        .map_err(|error| Subject::Object.refused(error))?;
    let (object, map_names) = prepare(&mut bytes, request, &names, &tables, reused)?;

    let license = elf::license(&bytes).unwrap_or_default();
    let programs = (request.programs.iter())
        .map(|wanted| match tables.get(&wanted.name) {
            Some(table) => operations::load(&object, wanted, table, &license, &kernel),
            None => load_program(&object, wanted, &license, &kernel),
        })
        .collect::<Result<_, _>>()?;
    let mut loaded = Loaded { new_maps: Maps::new(), programs };
    let mut has_program_array = false;
    for (map, name) in object.maps().zip(map_names) {
        if map.autocreate() && !reused.contains_key(&name) {
            has_program_array |= map.map_type() == MapType::ProgArray;
            let fd = raw::map_descriptor(&map)
                .map_err(|error| Subject::Map(name.clone()).cannot("keep it open", error))?;
            loaded.new_maps.insert(name, fd);
        }
    }
    if has_program_array {
        fill_program_arrays(&bytes, request, &names, &loaded)?;
    }
    Ok(loaded)
}

/// Gives the object with the names of its maps, in order: libbpf renames those that it reuses.
fn prepare(
    bytes: &mut [u8],
    request: &Load,
    functions: &[&str],
    tables: &HashMap<String, Operations>,
    reused: &Maps,
) -> Result<(OpenObject, Vec<String>), Error> {
    // Only by trying does one learn that a data section holds a lock or a timer, and so cannot be
    // mapped. libbpf cannot go on from that failure.
    let mut unmappable = BTreeSet::new();
    loop {
        let mut object = open(bytes, functions)?;
        let names: Vec<String> =
            (object.maps()).map(|map| map.name().to_string_lossy().into_owned()).collect();
        request.check_maps(|name| names.iter().any(|known| known == name))?;
        select_programs(&mut object, functions)?;

        let mut mappable = Vec::new();
        for (mut map, name) in object.maps_mut().zip(&names) {
            configure_map(&mut map, name, request, reused)?;
            if tables.contains_key(name) {
                operations::enable(&mut map).map_err(explain_wrapped)?;
            }
            if is_writable_data(&map) && !reused.contains_key(name) {
                let mut flags = map.map_flags() & !BPF_F_MMAPABLE;
                if !unmappable.contains(name) {
                    flags |= BPF_F_MMAPABLE;
                    mappable.push(name);
                }
                map.set_map_flags(flags).map_err(explain_wrapped)?;
            }
        }
        let Err(error) = raw::prepare(&mut object) else {
            return Ok((object, names));
        };
        let error = explain(error, &names);
        match &error.subject {
            Subject::Map(name) if error.cause == Cause::Refused && mappable.contains(&name) => {
                unmappable.insert(name.clone());
            }
            _ => return Err(error),
        }
    }
}

fn open(bytes: &mut [u8], functions: &[&str]) -> Result<OpenObject, Error> {
    // With no name, libbpf puts no prefix on `.bss`; with no token path, it looks for no token.
    let mut builder = ObjectBuilder::default();
    (builder.name("").and_then(|builder| builder.bpf_token_path(""))).map_err(explain_wrapped)?;
    loop {
        messages::collect();
        let error = match builder.open_memory(bytes) {
            Ok(object) => return Ok(object),
            Err(error) => explain_wrapped(error),
        };
        // libbpf checks the relocations of every program, before it can be told which are wanted.
        match &error.subject {
            Subject::Program(name) if !functions.contains(&name.as_str()) => {
                elf::hide_function(bytes, name).ok_or_else(|| error.clone())?;
            }
            _ => return Err(error),
        }
    }
}

fn find_program<'a>(object: &'a OpenObject, name: &str) -> Result<OpenProgram<'a>, Error> {
    (object.progs().find(|program| program.name() == name))
        .ok_or_else(|| Subject::Program(name.into()).refused("the object has no such program"))
}

fn select_programs(object: &mut OpenObject, functions: &[&str]) -> Result<(), Error> {
    // libbpf knows this section only with a direction, which here a link can give.
    for mut program in object.progs_mut().filter(|program| program.section() == "cgroup_skb") {
        program.set_prog_type(ProgramType::CgroupSkb);
    }
    for name in functions {
        let program = find_program(object, name)?;
        if program.prog_type() == ProgramType::Unspec {
            return Err(Subject::Program((*name).into()).refused(format_args!(
                "its section {:?} names no program type; rename it, as in SEC(\"xdp\")",
                program.section()
            )));
        }
    }
    for mut program in object.progs_mut() {
        let wanted = functions.iter().any(|name| program.name() == *name);
        program.set_autoload(wanted);
    }
    Ok(())
}

fn is_writable_data(map: &OpenMap) -> bool {
    map.map_type() == MapType::Array
        && map.initial_value().is_some()
        && map.map_flags() & BPF_F_RDONLY_PROG == 0
}

fn configure_map(
    map: &mut OpenMapMut,
    name: &str,
    request: &Load,
    reused: &Maps,
) -> Result<(), Error> {
    raw::clear_pin_path(map);
    if map.map_type() == MapType::StackTrace && !reused.contains_key(name) {
        let (value_size, entries) = stack_map_size(map.value_size(), map.max_entries());
        (map.set_value_size(value_size).and_then(|()| map.set_max_entries(entries)))
            .map_err(explain_wrapped)?;
    }
    let result = if map.map_type() == MapType::StructOps {
        map.set_autocreate(false)
    } else if let Some(fd) = reused.get(name) {
        map.reuse_fd(fd.as_fd())
    } else if let Some(contents) = map.initial_value_mut() {
        return request.patch(name, contents);
    } else if let Some(entries) = request.maps.get(name).and_then(|map| map.max_entries) {
        map.set_max_entries(entries)
    } else {
        Ok(())
    };
    result.map_err(|error| Error { subject: Subject::Map(name.into()), ..explain_wrapped(error) })
}

fn load_program(
    object: &OpenObject,
    wanted: &ProgramLoad,
    license: &str,
    kernel: &Kernel,
) -> Result<LoadedProgram, Error> {
    let program = find_program(object, &wanted.name)?;
    let mut definition = ProgramDefinition {
        name: &wanted.name,
        license,
        btf: raw::btf(object),
        ..raw::definition(&program)
    };
    // A TC program attaches anywhere whatever this says, but it shares a program array only with
    // programs that say the same, and chains say nothing.
    if program.prog_type() == ProgramType::SchedCls {
        definition.attach_type = 0;
    }
    kernel.load(wanted, &program.section().to_string_lossy(), definition)
}

/// Puts programs in the slots that the object initialises, in the arrays that are new.
fn fill_program_arrays(
    bytes: &[u8],
    request: &Load,
    functions: &[&str],
    loaded: &Loaded,
) -> Result<(), Error> {
    let reached = bpfapp_object::programs_reached_from(bytes, functions)
        .map_err(|error| Subject::Object.refused(error))?;
    let object =
        bpfapp_object::Object::parse(bytes).map_err(|error| Subject::Object.refused(error))?;
    let is_array = |map: &&bpfapp_object::Map| map.map_type == libbpf_sys::BPF_MAP_TYPE_PROG_ARRAY;
    for map in object.maps.iter().filter(is_array) {
        let Some(array) = loaded.new_maps.get(&map.name) else {
            continue;
        };
        let subject = Subject::Map(map.name.clone());
        for (slot, name) in map.slots.iter().filter(|(_, name)| reached.contains(name)) {
            let index = request.programs.iter().position(|p| p.name == *name);
            let index = index.ok_or_else(|| {
                subject.refused(format_args!(
                    "its slot {slot} holds the program \"{name}\", which is not being loaded"
                ))
            })?;
            bpf::set_program(array.as_fd(), *slot, loaded.programs[index].program.as_fd())
                .map_err(|error| {
                    subject.cannot(format_args!("put \"{name}\" in slot {slot}"), error)
                })?;
        }
    }
    Ok(())
}
