//! Reads an eBPF object, and converts values by its BTF.
//!
//! The daemon runs this on bytes that nobody has checked, so nothing here panics, and the work
//! done is bounded by the size of the input. Nothing here touches the kernel.

mod btf;
mod codec;
mod compare;
mod data;
mod elf;
mod error;
mod executable;
mod externs;
mod loader;
mod map;
mod operations;
mod program;
mod usdt;

pub use data::Global;
pub use error::{Error, ValueError, choices};
pub use executable::{Executable, UsdtSite};
pub use externs::{programs_reached_from, weaken_unused_externs};
pub use loader::{Loader, is_tc_section};
pub use map::{Map, Role, map_type_name};
pub use operations::Operations;
pub use program::{Kind, Program};
pub use usdt::usdt_spec;

use std::collections::HashMap;

use btf::{Btf, Layout, TypeId};
use elf::Elf;

/// The largest key, value or data section. A few bytes of an object can declare gigabytes.
pub const MAX_VALUE_SIZE: u32 = 256 << 20;

/// What an object file declares.
#[derive(Debug)]
pub struct Object {
    /// In the order of the file.
    pub programs: Vec<Program>,
    /// The declared maps, then the data sections.
    pub maps: Vec<Map>,
    pub globals: Vec<Global>,
    pub loader: Loader,
    btf: Btf,
    /// The contents of the data sections, by name. Empty for those that start as zeros.
    initial_data: HashMap<String, Vec<u8>>,
}

/// The size of a key, value or variable, and its type if the object has one for it.
/// It has meaning only to the object that it came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub size: u32,
    type_id: Option<TypeId>,
}

impl Shape {
    /// Bytes with no type. Any object can convert these.
    pub const fn untyped(size: u32) -> Self {
        Self { size, type_id: None }
    }

    pub const fn is_typed(self) -> bool {
        self.type_id.is_some()
    }
}

impl Object {
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let elf = Elf::parse(bytes)?;
        let mut programs: Vec<_> = elf
            .programs()
            .map(|(section, symbol)| Program::new(symbol.name, section.name))
            .collect();
        if programs.is_empty() {
            return Err(Error::NoPrograms);
        }
        let mut btf = match elf.section_named(".BTF") {
            Some(section) => Btf::parse(section.data)?,
            None => Btf::default(),
        };
        programs.retain(|program| program.kind != Kind::StructOps);
        programs.extend(operations::as_programs(&elf, &btf));
        let declared = map::read(&elf, &btf)?;
        let loader = Loader::choose(&elf, &declared);
        let data = data::read(&elf, &mut btf)?;
        let mut maps = declared.maps;
        maps.extend(data.maps);
        Ok(Self { programs, maps, globals: data.globals, loader, btf, initial_data: data.contents })
    }

    pub fn program(&self, name: &str) -> Option<&Program> {
        self.programs.iter().find(|program| program.name == name)
    }

    pub fn map(&self, name: &str) -> Option<&Map> {
        self.maps.iter().find(|map| map.name == name)
    }

    /// The maps that its source defines, as opposed to data sections.
    pub fn declared_maps(&self) -> impl Iterator<Item = &Map> {
        self.maps.iter().filter(|map| map.role == Role::Declared)
    }

    pub fn global(&self, name: &str) -> Option<&Global> {
        self.globals.iter().find(|global| global.name == name)
    }

    /// The struct, union, enum or typedef of this name, such as `event`.
    pub fn shape_named(&self, name: &str) -> Option<Shape> {
        let shape = self.btf.shape(self.btf.find(name)?);
        (shape.size <= MAX_VALUE_SIZE).then_some(shape)
    }

    /// Turns a value into exactly `shape.size` bytes. What the value leaves out is zero.
    pub fn encode(&self, shape: Shape, value: &serde_json::Value) -> Result<Vec<u8>, ValueError> {
        codec::encode(&self.btf, self.layout(shape), value)
    }

    /// Appends compact JSON that [`encode`](Self::encode) turns back into `bytes`, padding aside.
    ///
    /// What the type cannot express (a NaN, bytes after a string's NUL, a wrong number of
    /// bytes) is written as `{"hex":".."}`.
    pub fn decode(&self, shape: Shape, bytes: &[u8], json: &mut String) {
        codec::decode(&self.btf, self.layout(shape), bytes, false, json);
    }

    /// Like [`decode`](Self::decode), but text always stays text, and ends at its first NUL.
    pub fn decode_for_reading(&self, shape: Shape, bytes: &[u8], json: &mut String) {
        codec::decode(&self.btf, self.layout(shape), bytes, true, json);
    }

    /// The type as its source spells it: `__u32`, `struct rule[8]`; without BTF, `12 bytes`.
    pub fn describe(&self, shape: Shape) -> String {
        let spelling = shape.type_id.and_then(|id| self.btf.spell(id));
        spelling.unwrap_or_else(|| byte_count(shape.size as usize))
    }

    /// The bytes that the compiler gave a variable.
    pub fn initial_value(&self, global: &Global) -> Vec<u8> {
        let (start, size) = (global.offset as usize, global.shape.size as usize);
        self.initial_data
            .get(&global.map)
            .and_then(|section| section.get(start..start + size))
            .map_or_else(|| vec![0; size], <[u8]>::to_vec)
    }

    /// How `shape` here differs in layout from `old_shape` in `old`, one line a field, such as
    /// `value.bytes: u32 at 8 is now u64 at 8`. Empty if they are the same.
    ///
    /// Field names, offsets, sizes, signedness, byte order and the old enum values count. The
    /// names of types, qualifiers and added enum values do not. Where either side has no type,
    /// only sizes count.
    pub fn layout_changes(
        &self,
        label: &str,
        shape: Shape,
        old: &Self,
        old_shape: Shape,
    ) -> Vec<String> {
        compare::changes(label, (&old.btf, old.layout(old_shape)), (&self.btf, self.layout(shape)))
    }

    /// `Shape::size` is public, so a caller can make it disagree with the type. The size wins.
    fn layout(&self, shape: Shape) -> Layout {
        shape
            .type_id
            .map(|id| self.btf.layout(id))
            .filter(|layout| layout.size == shape.size)
            .unwrap_or(Layout::opaque(shape.size))
    }
}

fn byte_count(count: usize) -> String {
    format!("{count} byte{}", if count == 1 { "" } else { "s" })
}
