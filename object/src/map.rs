//! The maps that an object declares, in a BTF `.maps` section or a legacy `maps` section.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::btf::{Btf, Declaration, Member, TypeId};
use crate::elf::{Elf, Section, Symbol, bytes_at, word_at};
use crate::{Error, MAX_VALUE_SIZE, Shape};

const MAX_SLOT_NAME: usize = 512;

/// More members than any map definition has.
const MAX_ATTRIBUTES: usize = 32;

/// A map as the object declares it. A loader may adjust it: for example, a perf event array
/// of no entries gets one for each CPU.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Map {
    /// A data section goes by the section's name: `.rodata`, `.data.foo`, `.bss`.
    pub name: String,
    pub role: Role,
    /// A `BPF_MAP_TYPE_*` number.
    pub map_type: u32,
    pub key: Shape,
    pub value: Shape,
    pub max_entries: u32,
    pub flags: u32,
    pub extra: u64,
    /// The slots that the object fills, each with the name of a program or a map.
    pub slots: Vec<(u32, String)>,
    /// The definition of the maps that a map of maps holds.
    pub inner: Option<Box<Map>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Role {
    Declared,
    /// A `.rodata*` section.
    ReadOnlyData,
    /// A `.data*` or `.bss*` section.
    Data,
}

impl Map {
    /// Whether it is a program array into which the object puts programs.
    pub fn is_filled_program_array(&self) -> bool {
        map_type_name(self.map_type) == "prog_array" && !self.slots.is_empty()
    }

    pub(crate) fn new(name: &str, role: Role) -> Self {
        Self {
            name: name.to_owned(),
            role,
            map_type: 0,
            key: Shape::untyped(0),
            value: Shape::untyped(0),
            max_entries: 0,
            flags: 0,
            extra: 0,
            slots: Vec::new(),
            inner: None,
        }
    }
}

/// The name of a `BPF_MAP_TYPE_*` number as bpftool prints it, or `unknown`.
pub fn map_type_name(map_type: u32) -> &'static str {
    const NAMES: &[&str] = &[
        "unspec",
        "hash",
        "array",
        "prog_array",
        "perf_event_array",
        "percpu_hash",
        "percpu_array",
        "stack_trace",
        "cgroup_array",
        "lru_hash",
        "lru_percpu_hash",
        "lpm_trie",
        "array_of_maps",
        "hash_of_maps",
        "devmap",
        "sockmap",
        "cpumap",
        "xskmap",
        "sockhash",
        "cgroup_storage",
        "reuseport_sockarray",
        "percpu_cgroup_storage",
        "queue",
        "stack",
        "sk_storage",
        "devmap_hash",
        "struct_ops",
        "ringbuf",
        "inode_storage",
        "task_storage",
        "bloom_filter",
        "user_ringbuf",
        "cgrp_storage",
        "arena",
        "insn_array",
        "rhash",
    ];
    NAMES.get(map_type as usize).copied().unwrap_or("unknown")
}

#[derive(Default)]
pub(crate) struct Declared {
    pub maps: Vec<Map>,
    /// Whether a definition has an attribute that aya would refuse or ignore.
    pub has_attribute_beyond_aya: bool,
}

pub(crate) fn read(elf: &Elf, btf: &Btf) -> Result<Declared, Error> {
    let mut declared = Declared::default();
    for section in elf.sections.iter().filter(|section| section.holds_legacy_maps()) {
        for symbol in elf.defined_in(section) {
            let map = read_legacy(section, symbol)
                .ok_or_else(|| bad_map(symbol.name, "is too short to be a map definition"))?;
            declared.maps.push(map);
        }
    }
    if let Some(section) = elf.section_named(".maps") {
        declared.read_section(elf, btf, section)?;
    }
    for map in &declared.maps {
        let mut definitions = std::iter::once(map).chain(map.inner.as_deref());
        if definitions.any(|map| map.key.size.max(map.value.size) > MAX_VALUE_SIZE) {
            let limit = MAX_VALUE_SIZE >> 20;
            return Err(bad_map(
                &map.name,
                &format!("has a key or value of over {limit} MiB; split it into more entries"),
            ));
        }
    }
    Ok(declared)
}

fn read_legacy(section: &Section, symbol: &Symbol) -> Option<Map> {
    let word = |index: u64| {
        word_at(section.data, symbol.offset.checked_add(index * 4)?)
            .filter(|_| index * 4 < symbol.size)
    };
    Some(Map {
        map_type: word(0)?,
        key: Shape::untyped(word(1)?),
        value: Shape::untyped(word(2)?),
        max_entries: word(3)?,
        flags: word(4).unwrap_or(0),
        ..Map::new(symbol.name, Role::Declared)
    })
}

impl Declared {
    fn read_section(&mut self, elf: &Elf, btf: &Btf, section: &Section) -> Result<(), Error> {
        let types: HashMap<_, _> = btf.variables().collect();
        // By the offset of each map that has slots: its index, and the offset of its first slot.
        let mut tables = HashMap::new();
        for symbol in elf.defined_in(section) {
            let &type_id = types.get(symbol.name).ok_or(Error::MapsWithoutBtf)?;
            let (map, slots_offset) = self.read_definition(btf, symbol.name, type_id, false)?;
            if let Some(offset) = slots_offset {
                tables
                    .insert(symbol.offset, (self.maps.len(), symbol.offset.saturating_add(offset)));
            }
            self.maps.push(map);
        }
        for relocation in section.relocations() {
            let slot = || {
                let owner = elf.definition_at(section.index, relocation.offset)?;
                let &(map, first_slot) = tables.get(&owner.offset)?;
                let index = u32::try_from(relocation.offset.checked_sub(first_slot)? / 8).ok()?;
                // A static map is referred to by its section, and an offset that is in the slot.
                let base = elf.symbols.get(relocation.symbol)?;
                let addend = u64::from_ne_bytes(bytes_at(section.data, relocation.offset)?);
                let content = elf.definition_at(base.section, base.offset.checked_add(addend)?)?;
                (content.name.len() <= MAX_SLOT_NAME).then_some((map, index, content.name))
            };
            let (map, index, name) = slot().ok_or_else(|| {
                Error::damaged("a map's slot names no program or map of this object")
            })?;
            self.maps[map].slots.push((index, name.to_owned()));
        }
        Ok(())
    }

    /// Gives the map, and the offset of its slots within the definition if it has any.
    fn read_definition(
        &mut self,
        btf: &Btf,
        name: &str,
        type_id: TypeId,
        is_inner: bool,
    ) -> Result<(Map, Option<u64>), Error> {
        let attributes = match btf.resolve(type_id) {
            Declaration::Record { members, .. } if btf.members(members).len() <= MAX_ATTRIBUTES => {
                btf.members(members)
            }
            _ => {
                return Err(bad_map(name, "is not a struct of __uint and __type attributes"));
            }
        };
        let mut map = Map::new(name, Role::Declared);
        let mut slots_offset = None;
        for member in attributes {
            let attribute = btf.name(member.name);
            let wrong = |remedy| {
                bad_map(name, &format!("has a malformed {attribute}; declare it with {remedy}"))
            };
            let number = || number(btf, member).ok_or_else(|| wrong("__uint"));
            let shape = || {
                pointee(btf, member.type_id).map(|id| btf.shape(id)).ok_or_else(|| wrong("__type"))
            };
            match attribute {
                "type" => map.map_type = number()?,
                "max_entries" => map.max_entries = number()?,
                "map_flags" => map.flags = number()?,
                // Every map is pinned under its application.
                "pinning" => number().map(drop)?,
                "key" => map.key = shape()?,
                "value" => map.value = shape()?,
                "key_size" if !map.key.is_typed() => map.key.size = number()?,
                "value_size" if !map.value.is_typed() => map.value.size = number()?,
                "key_size" | "value_size" => {}
                "map_extra" => match long_number(btf, member) {
                    Some(extra) => {
                        map.extra = extra;
                        self.has_attribute_beyond_aya = true;
                    }
                    None => map.extra = number()?.into(),
                },
                "values" if is_inner => {
                    return Err(bad_map(name, "nests maps more deeply than the kernel allows"));
                }
                "values" => {
                    let content = slot_content(btf, member).ok_or_else(|| wrong("__array"))?;
                    if matches!(btf.resolve(content), Declaration::Record { .. }) {
                        let (inner, _) =
                            self.read_definition(btf, &format!("{name}.inner"), content, true)?;
                        map.inner = Some(Box::new(inner));
                    } else {
                        self.has_attribute_beyond_aya = true;
                    }
                    map.value = Shape::untyped(4);
                    slots_offset = Some(u64::from(member.bit_offset / 8));
                }
                // Rust definitions have marker fields of no size.
                _ => self.has_attribute_beyond_aya |= btf.layout(member.type_id).size > 0,
            }
        }
        Ok((map, slots_offset))
    }
}

fn pointee(btf: &Btf, type_id: TypeId) -> Option<TypeId> {
    match btf.resolve(type_id) {
        Declaration::Pointer(target) => Some(target),
        _ => None,
    }
}

/// `__uint(name, N)` is a pointer to an array of N elements.
fn number(btf: &Btf, member: &Member) -> Option<u32> {
    match btf.resolve(pointee(btf, member.type_id)?) {
        Declaration::Array { length, .. } => Some(length),
        _ => None,
    }
}

/// `__ulong(name, N)` is an enum whose one value is N.
fn long_number(btf: &Btf, member: &Member) -> Option<u64> {
    match btf.resolve(member.type_id) {
        Declaration::Enum { constants, .. } => Some(btf.constants(constants).first()?.value as u64),
        _ => None,
    }
}

/// `__array(name, T)` is an array of pointers to T.
fn slot_content(btf: &Btf, member: &Member) -> Option<TypeId> {
    match btf.resolve(member.type_id) {
        Declaration::Array { element, .. } => pointee(btf, element),
        _ => None,
    }
}

fn bad_map(name: &str, problem: &str) -> Error {
    Error::BadMap { name: name.to_owned(), problem: problem.to_owned() }
}
