//! The seam between the two loaders: what they are given, and what happens to their results.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;

use bpfapp_object::Loader;

use crate::pins::Pins;
use crate::program::LoadedProgram;
use crate::{Error, Load, Subject, aya, libbpf, note};

/// Maps by name.
pub type Maps = BTreeMap<String, OwnedFd>;

/// What a loader has put in the kernel. None of it is pinned yet.
pub struct Loaded {
    pub new_maps: Maps,
    /// In the order of the request.
    pub programs: Vec<LoadedProgram>,
}

/// Loads and pins the requested programs and maps of an ELF object. On failure it pins nothing.
pub fn load(object: Vec<u8>, request: &Load) -> Result<(), Error> {
    note::check_names().map_err(|error| Subject::Object.cannot("try the kernel", error))?;
    let reused = open_pinned_maps(request)?;
    let loaded = match request.loader {
        Loader::Aya => aya::load(&object, request, &reused),
        Loader::Libbpf => libbpf::load(object, request, &reused),
    }?;

    let mut pins = Pins::default();
    for (name, map) in &loaded.new_maps {
        if let Some(wanted) = request.maps.get(name) {
            pins.add(&Subject::Map(name.clone()), map, &wanted.pin)?;
        }
    }
    for (wanted, LoadedProgram { program, blueprint, table }) in
        request.programs.iter().zip(&loaded.programs)
    {
        let subject = wanted.subject();
        pins.add(&subject, program, &wanted.pin)?;
        if let (Some(path), Some(table)) = (&wanted.companion, table) {
            pins.add(&subject, table, path)?;
        }
        if let (Some(path), Some(blueprint)) = (&wanted.companion, blueprint) {
            let note = note::create(&blueprint.encode())
                .map_err(|error| subject.cannot("store its blueprint", error))?;
            pins.add(&subject, note, path)?;
        }
    }
    pins.keep();
    Ok(())
}

/// The value size and the entries of a stack map, whose object may leave both to its own loader.
pub fn stack_map_size(value_size: u32, max_entries: u32) -> (u32, u32) {
    // The default of `kernel.perf_event_max_stack`.
    const FRAMES: u32 = 127;
    const STACKS: u32 = 1024;
    let or = |declared, default| if declared == 0 { default } else { declared };
    (or(value_size, FRAMES * 8), or(max_entries, STACKS))
}

fn open_pinned_maps(request: &Load) -> Result<Maps, Error> {
    let mut maps = Maps::new();
    for (name, wanted) in &request.maps {
        match bpf::open_pin(&wanted.pin) {
            Ok(map) => drop(maps.insert(name.clone(), map)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => {
                let action = format_args!("open {}", wanted.pin.display());
                return Err(Subject::Map(name.clone()).cannot(action, error));
            }
        }
    }
    Ok(maps)
}
