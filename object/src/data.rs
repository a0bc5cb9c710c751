//! Data sections, which become maps, and the variables in them.

use std::collections::HashMap;

use crate::btf::Btf;
use crate::elf::{Elf, Section, Symbol};
use crate::{Error, MAX_VALUE_SIZE, Map, Role, Shape};

const BPF_MAP_TYPE_ARRAY: u32 = 2;
const BPF_F_RDONLY_PROG: u32 = 1 << 7;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Global {
    pub name: String,
    /// The name of the data section that holds it.
    pub map: String,
    pub offset: u32,
    pub shape: Shape,
    /// False for those that the compiler named: format strings, a function's own statics.
    pub settable: bool,
}

#[derive(Default)]
pub(crate) struct Data {
    pub maps: Vec<Map>,
    pub globals: Vec<Global>,
    pub contents: HashMap<String, Vec<u8>>,
}

pub(crate) fn role(section: &Section) -> Option<Role> {
    if section.is_in(".rodata") {
        Some(Role::ReadOnlyData)
    } else {
        (section.is_in(".data") || section.is_in(".bss")).then_some(Role::Data)
    }
}

pub(crate) fn read(elf: &Elf, btf: &mut Btf) -> Result<Data, Error> {
    let shapes: HashMap<_, _> = btf.variables().map(|(name, id)| (name, btf.shape(id))).collect();
    let mut data = Data::default();
    let mut tables = Vec::new();
    for section in elf.sections.iter().filter(|section| section.size > 0) {
        let Some(role) = role(section) else { continue };
        if section.size > u64::from(MAX_VALUE_SIZE) {
            return Err(Error::BadMap {
                name: section.name.to_owned(),
                problem: format!(
                    "holds over {} MiB of variables; move the large ones into maps",
                    MAX_VALUE_SIZE >> 20
                ),
            });
        }
        let mut variables = Vec::new();
        let mut end = 0;
        // Symbols give the offsets and sizes, which clang leaves as zero in BTF.
        for symbol in elf.defined_in(section) {
            let (offset, size) = (symbol.offset as u32, symbol.size as u32);
            let typed = shapes.get(symbol.name).filter(|shape| shape.size == size);
            let shape = typed.copied().unwrap_or(Shape::untyped(size));
            data.globals.push(Global {
                name: symbol.name.to_owned(),
                map: section.name.to_owned(),
                offset,
                shape,
                settable: is_named_by_author(symbol),
            });
            // An alias would show the same bytes twice.
            if offset >= end {
                variables.push((symbol.name, offset, shape));
                end = offset + size;
            }
        }
        tables.push(variables);
        data.contents.insert(section.name.to_owned(), section.data.to_vec());
        data.maps.push(Map {
            map_type: BPF_MAP_TYPE_ARRAY,
            key: Shape::untyped(4),
            value: Shape::untyped(section.size as u32),
            max_entries: 1,
            flags: if role == Role::ReadOnlyData { BPF_F_RDONLY_PROG } else { 0 },
            ..Map::new(section.name, role)
        });
    }
    for (map, variables) in data.maps.iter_mut().zip(tables) {
        // A section of string literals has no symbols, and stays plain bytes.
        if !variables.is_empty() {
            map.value = btf.add_section(map.value.size, &variables);
        }
    }
    Ok(data)
}

fn is_named_by_author(symbol: &Symbol) -> bool {
    let name = symbol.name;
    let is_mangled = symbol.is_local && (name.starts_with("_ZN") || name.starts_with("_RN"));
    !(name.is_empty() || name.contains('.') || is_mangled)
}
