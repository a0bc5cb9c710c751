//! Creates the maps that aya-obj describes.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use aya_obj::{EbpfSectionKind, Map};
use bpf::MapDefinition;
use libbpf_sys as c;

use super::Types;
use crate::load::stack_map_size;
use crate::{Cause, Error, Load, Subject};

fn is_data(map: &Map) -> bool {
    use EbpfSectionKind::{Bss, Data, Rodata};
    matches!(map.section_kind(), Bss | Data | Rodata)
}

/// An empty data section has no map.
pub fn is_created(map: &Map) -> bool {
    map.map_type() != c::BPF_MAP_TYPE_STRUCT_OPS && !(is_data(map) && map.data().is_empty())
}

pub fn create(
    name: &str,
    map: &Map,
    request: &Load,
    types: Option<&Types>,
) -> Result<OwnedFd, Error> {
    let created = if is_data(map) {
        let mut contents = map.data().to_vec();
        request.patch(name, &mut contents)?;
        create_data(name, map, &contents, types)
    } else {
        let max_entries = request.maps.get(name).and_then(|map| map.max_entries);
        create_declared(name, map, max_entries, types)
    };
    created.map_err(|error| Subject::Map(name.into()).cannot("create it", error))
}

fn definition<'a>(name: &'a str, map: &Map) -> MapDefinition<'a> {
    MapDefinition {
        name,
        map_type: map.map_type(),
        key_size: map.key_size(),
        value_size: map.value_size(),
        max_entries: map.max_entries(),
        flags: map.map_flags(),
        extra: map.map_extra(),
        ..MapDefinition::default()
    }
}

fn create_data(
    name: &str,
    map: &Map,
    contents: &[u8],
    types: Option<&Types>,
) -> io::Result<OwnedFd> {
    let mut definition = definition(name, map);
    definition.types = types.and_then(|types| {
        let section = types.parsed.find(name, c::BTF_KIND_DATASEC)?;
        Some((types.loaded.as_fd(), 0, section))
    });
    let read_only = map.section_kind() == EbpfSectionKind::Rodata;
    let mut mappable = None;
    if !read_only {
        let flags = definition.flags | c::BPF_F_MMAPABLE;
        mappable = Some(create_typed(MapDefinition { flags, ..definition })?);
    }
    let created = match mappable.filter(|map| bpf::can_mmap(map.as_fd())) {
        Some(map) => map,
        None => create_typed(definition)?,
    };
    if contents.iter().any(|&byte| byte != 0) {
        bpf::write_array(created.as_fd(), 0, contents)?;
    }
    if read_only {
        bpf::freeze(created.as_fd())?;
    }
    Ok(created)
}

fn create_declared(
    name: &str,
    map: &Map,
    max_entries: Option<u32>,
    types: Option<&Types>,
) -> io::Result<OwnedFd> {
    let inner = map.inner();
    let inner = inner.map(|inner| create_declared(&format!("{name}.inner"), &inner, None, types));
    let inner = inner.transpose()?;

    let mut definition = definition(name, map);
    definition.inner = inner.as_ref().map(AsFd::as_fd);
    definition.max_entries = max_entries.unwrap_or(definition.max_entries);
    if let (Map::Btf(map), Some(types), None) = (map, types, &inner) {
        let (key, value) = (map.def.btf_key_type_id, map.def.btf_value_type_id);
        // aya-obj gets the size of an array of arrays wrong.
        definition.key_size = types.parsed.size_of(key).unwrap_or(definition.key_size);
        definition.value_size = types.parsed.size_of(value).unwrap_or(definition.value_size);
        definition.types = (value != 0).then_some((types.loaded.as_fd(), key, value));
    }
    match definition.map_type {
        c::BPF_MAP_TYPE_PERF_EVENT_ARRAY if definition.max_entries == 0 => {
            let processors = libbpf_rs::num_possible_cpus().map_err(io::Error::other)?;
            definition.max_entries = processors as u32;
        }
        c::BPF_MAP_TYPE_STACK_TRACE => {
            (definition.value_size, definition.max_entries) =
                stack_map_size(definition.value_size, definition.max_entries);
        }
        c::BPF_MAP_TYPE_RINGBUF | c::BPF_MAP_TYPE_USER_RINGBUF => {
            let size = definition.max_entries;
            if size != 0 {
                let rounded = size.max(bpf::page_size()).checked_next_power_of_two();
                definition.max_entries = rounded.unwrap_or(size);
            }
            // aya-ebpf declares the type of the records, which the kernel does not want.
            (definition.value_size, definition.types) = (0, None);
        }
        _ => {}
    }
    create_typed(definition)
}

/// Many kinds of map take no BTF, and which ones depends on the kernel.
fn create_typed(definition: MapDefinition) -> io::Result<OwnedFd> {
    match bpf::create_map(&definition) {
        Err(error) if definition.types.is_some() && Cause::of(&error) == Cause::Refused => {
            bpf::create_map(&MapDefinition { types: None, ..definition })
        }
        result => result,
    }
}
