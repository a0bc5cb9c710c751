//! struct_ops: a table of functions that the kernel takes as a whole, so it counts as one program.

use std::collections::HashMap;

use crate::btf::{Btf, Declaration, TypeId};
use crate::elf::{Elf, Section, Symbol, bytes_at};
use crate::{Error, Kind, Program};

/// More than any of the kernel's tables has.
const MAX_MEMBERS: usize = 256;

pub struct Operations {
    /// The kernel's struct, such as `tcp_congestion_ops`.
    pub type_name: String,
    /// The members that are functions, each with its function's name.
    pub functions: Vec<(String, String)>,
    /// The other members that are not zero.
    pub settings: Vec<(String, Vec<u8>)>,
}

struct Table<'a> {
    section: &'a Section<'a>,
    symbol: &'a Symbol<'a>,
    type_id: TypeId,
}

fn tables<'a>(elf: &'a Elf, btf: &'a Btf) -> Vec<Table<'a>> {
    let holds_tables = |section: &&Section| {
        matches!(section.name.trim_start_matches('?'), ".struct_ops" | ".struct_ops.link")
    };
    let mut types = None;
    let mut tables = Vec::new();
    for section in elf.sections.iter().filter(holds_tables) {
        let types: &HashMap<_, _> = types.get_or_insert_with(|| btf.variables().collect());
        let table =
            |symbol: &'a Symbol| Some(Table { section, symbol, type_id: *types.get(symbol.name)? });
        tables.extend(elf.defined_in(section).filter_map(table));
    }
    tables
}

impl<'a> Table<'a> {
    fn type_name(&self, btf: &Btf) -> String {
        let spelling = btf.spell(self.type_id).unwrap_or_default();
        // What follows three underscores names a variant of the kernel's type.
        spelling.trim_start_matches("struct ").split("___").next().unwrap_or_default().into()
    }

    /// Each member's name, offset in the section and bytes.
    fn members(&self, btf: &'a Btf) -> impl Iterator<Item = (&'a str, u64, &'a [u8])> {
        let members = match btf.resolve(self.type_id) {
            Declaration::Record { members, .. } => btf.members(members),
            _ => &[],
        };
        members.iter().take(MAX_MEMBERS).filter_map(|member| {
            let offset = self.symbol.offset + u64::from(member.bit_offset / 8);
            let rest = self.section.data.get(usize::try_from(offset).ok()?..)?;
            Some((
                btf.name(member.name),
                offset,
                rest.get(..btf.layout(member.type_id).size as usize)?,
            ))
        })
    }
}

/// The target is the table's type, and the name that it goes by if it has one.
pub(crate) fn as_programs(elf: &Elf, btf: &Btf) -> Vec<Program> {
    let program = |table: Table| {
        let name = table.members(btf).find(|(member, ..)| *member == "name").map(|(.., bytes)| {
            let letters = bytes.iter().take(MAX_MEMBERS).take_while(|byte| byte.is_ascii_graphic());
            format!("/{}", letters.map(|byte| char::from(*byte)).collect::<String>())
        });
        Program {
            name: table.symbol.name.into(),
            section: table.section.name.into(),
            kind: Kind::StructOps,
            target: Some(table.type_name(btf) + &name.unwrap_or_default()),
            frags: false,
        }
    };
    tables(elf, btf).into_iter().map(program).collect()
}

impl Operations {
    /// Those of `names` that are tables of this object.
    pub fn read(bytes: &[u8], names: &[&str]) -> Result<HashMap<String, Self>, Error> {
        let elf = Elf::parse(bytes)?;
        let has_tables = elf.sections.iter().any(|section| section.name.contains(".struct_ops"));
        let Some(btf) = elf.section_named(".BTF").filter(|_| has_tables) else {
            return Ok(HashMap::new());
        };
        let btf = Btf::parse(btf.data)?;
        let wanted =
            tables(&elf, &btf).into_iter().filter(|table| names.contains(&table.symbol.name));
        Ok(wanted.map(|table| (table.symbol.name.into(), Self::of(&elf, &btf, &table))).collect())
    }

    fn of(elf: &Elf, btf: &Btf, table: &Table) -> Self {
        let pointers: HashMap<_, _> =
            table.section.relocations().map(|r| (r.offset, r.symbol)).collect();
        let (mut functions, mut settings) = (Vec::new(), Vec::new());
        for (member, offset, bytes) in table.members(btf) {
            let function = || {
                let base = elf.symbols.get(*pointers.get(&offset)?)?;
                let addend = u64::from_ne_bytes(bytes_at(bytes, 0)?);
                elf.definition_at(base.section, base.offset.checked_add(addend)?)
            };
            match function() {
                Some(function) => functions.push((member.into(), function.name.into())),
                None if bytes.iter().any(|byte| *byte != 0) => {
                    settings.push((member.into(), bytes.into()))
                }
                None => {}
            }
        }
        Self { type_name: table.type_name(btf), functions, settings }
    }
}
