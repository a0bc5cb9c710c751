//! The sections, symbols and relocations of an eBPF ELF file.

use std::mem::offset_of;
use std::ops::Range;

use object::NativeEndian;
use object::elf::{self, FileHeader64, Rel64, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, SectionHeader, Sym};

use crate::Error;

const ENDIAN: NativeEndian = NativeEndian {};
type Header = FileHeader64<NativeEndian>;

pub(crate) struct Elf<'a> {
    pub sections: Vec<Section<'a>>,
    pub symbols: Vec<Symbol<'a>>,
    /// Indexes of the functions and variables that have a size, by section and then by offset.
    definitions: Vec<usize>,
    symbol_table_offset: usize,
}

pub(crate) struct Section<'a> {
    pub index: usize,
    pub name: &'a str,
    pub size: u64,
    /// Empty for a section of zeros.
    pub data: &'a [u8],
    pub is_code: bool,
    relocations: &'a [Rel64<NativeEndian>],
}

pub(crate) struct Symbol<'a> {
    pub name: &'a str,
    pub section: usize,
    pub offset: u64,
    pub size: u64,
    pub is_local: bool,
    kind: u8,
}

#[derive(Clone, Copy)]
pub(crate) struct Relocation {
    pub offset: u64,
    pub symbol: usize,
}

impl<'a> Elf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let table = check_header(bytes)?.sections(ENDIAN, bytes).map_err(Error::damaged)?;
        // Names and contents can overlap, so a small file could stand for a huge one.
        let mut name_budget = Budget(bytes.len().saturating_mul(8));
        let mut data_budget = Budget(bytes.len());

        let mut sections = Vec::with_capacity(table.len());
        for (index, header) in table.iter().enumerate() {
            let name = table.section_name(ENDIAN, header).map_err(Error::damaged)?;
            let data = header.data(ENDIAN, bytes).map_err(Error::damaged)?;
            name_budget.spend(name.len())?;
            data_budget.spend(data.len())?;
            sections.push(Section {
                index,
                name: text(name)?,
                size: header.sh_size(ENDIAN),
                data,
                is_code: header.sh_flags(ENDIAN) & u64::from(elf::SHF_EXECINSTR) != 0,
                relocations: &[],
            });
        }
        for header in table.iter() {
            if let Some((relocations, _)) = header.rel(ENDIAN, bytes).map_err(Error::damaged)?
                && let Some(target) = sections.get_mut(header.sh_info(ENDIAN) as usize)
            {
                target.relocations = relocations;
            }
        }

        let symbol_table = table.symbols(ENDIAN, bytes, elf::SHT_SYMTAB).map_err(Error::damaged)?;
        let Ok(symbol_header) = table.section(symbol_table.section()) else {
            return Err(Error::Stripped);
        };
        let mut symbols = Vec::with_capacity(symbol_table.len());
        for symbol in symbol_table.iter() {
            let name = symbol_table.symbol_name(ENDIAN, symbol).map_err(Error::damaged)?;
            let section = usize::from(symbol.st_shndx(ENDIAN));
            name_budget.spend(name.len() + sections.get(section).map_or(0, |s| s.name.len()))?;
            symbols.push(Symbol {
                name: text(name)?,
                section,
                offset: symbol.st_value(ENDIAN),
                size: symbol.st_size(ENDIAN),
                is_local: symbol.st_bind() == elf::STB_LOCAL,
                kind: symbol.st_type(),
            });
        }

        Ok(Self {
            definitions: sorted_definitions(&sections, &symbols)?,
            symbol_table_offset: symbol_header.sh_offset(ENDIAN) as usize,
            sections,
            symbols,
        })
    }

    pub fn section_named(&self, name: &str) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.name == name)
    }

    /// The functions and variables of a section, by offset. Each lies within the section.
    pub fn defined_in(&self, section: &Section) -> impl Iterator<Item = &Symbol<'a>> {
        let index = section.index;
        let first = self.definitions.partition_point(|&i| self.symbols[i].section < index);
        self.definitions[first..]
            .iter()
            .map(|&i| &self.symbols[i])
            .take_while(move |symbol| symbol.section == index)
    }

    /// The function or variable that covers an offset in a section.
    pub fn definition_at(&self, section: usize, offset: u64) -> Option<&Symbol<'a>> {
        let after = self.definitions.partition_point(|&i| {
            (self.symbols[i].section, self.symbols[i].offset) <= (section, offset)
        });
        let symbol = &self.symbols[self.definitions[after.checked_sub(1)?]];
        (symbol.section == section && symbol.range().contains(&offset)).then_some(symbol)
    }

    pub fn programs(&self) -> impl Iterator<Item = (&Section<'a>, &Symbol<'a>)> {
        self.sections
            .iter()
            .filter(|section| section.holds_programs())
            .flat_map(|section| self.defined_in(section).map(move |symbol| (section, symbol)))
            .filter(|(_, symbol)| symbol.kind == elf::STT_FUNC)
    }

    /// Where in the file a symbol's binding and type are.
    pub fn symbol_info_offset(&self, index: usize) -> usize {
        type Entry = Sym64<NativeEndian>;
        self.symbol_table_offset + index * size_of::<Entry>() + offset_of!(Entry, st_info)
    }
}

impl<'a> Section<'a> {
    /// Whether this is the section `family`, or one like `family.extra`.
    pub fn is_in(&self, family: &str) -> bool {
        self.name.strip_prefix(family).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    pub fn holds_programs(&self) -> bool {
        self.is_code && self.size > 0 && !self.is_in(".text")
    }

    pub fn holds_legacy_maps(&self) -> bool {
        self.name == "maps" || self.name.starts_with("maps/")
    }

    pub fn relocations(&self) -> impl Iterator<Item = Relocation> + use<'a> {
        self.relocations.iter().map(|relocation| Relocation {
            offset: relocation.r_offset.get(ENDIAN),
            symbol: relocation.r_sym(ENDIAN) as usize,
        })
    }
}

impl Symbol<'_> {
    /// A kfunc, a kernel variable or a kernel configuration value.
    pub fn is_extern(&self) -> bool {
        self.section == usize::from(elf::SHN_UNDEF) && !self.is_local
    }

    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset.saturating_add(self.size)
    }
}

/// The `N` bytes at `offset`, if there are that many.
pub(crate) fn bytes_at<const N: usize>(data: &[u8], offset: u64) -> Option<[u8; N]> {
    data.get(usize::try_from(offset).ok()?..)?.first_chunk().copied()
}

pub(crate) fn word_at(data: &[u8], offset: u64) -> Option<u32> {
    bytes_at(data, offset).map(u32::from_ne_bytes)
}

fn sorted_definitions(sections: &[Section], symbols: &[Symbol]) -> Result<Vec<usize>, Error> {
    let mut definitions = Vec::new();
    for (index, symbol) in symbols.iter().enumerate() {
        if matches!(symbol.kind, elf::STT_FUNC | elf::STT_OBJECT)
            && symbol.size > 0
            && symbol.section != usize::from(elf::SHN_UNDEF)
            && let Some(section) = sections.get(symbol.section)
        {
            if symbol.range().end > section.size {
                let name = symbol.name;
                return Err(Error::damaged(format_args!("{name:?} lies outside its section")));
            }
            definitions.push(index);
        }
    }
    definitions.sort_by_key(|&i| (symbols[i].section, symbols[i].offset));
    Ok(definitions)
}

fn check_header(bytes: &[u8]) -> Result<&Header, Error> {
    let size = bytes.len() as u64;
    if bytes.is_empty() {
        return Err(Error::Empty);
    }
    if bytes.starts_with(b"BC\xc0\xde") {
        return Err(Error::Bitcode);
    }
    if !bytes.starts_with(&elf::ELFMAG) {
        return Err(Error::NotElf);
    }
    let Ok((header, _)) = object::from_bytes::<Header>(bytes) else {
        return Err(Error::Truncated { size, needed: size_of::<Header>() as u64 });
    };
    let is_native = (header.e_ident.data == elf::ELFDATA2MSB) == cfg!(target_endian = "big");
    let machine = header.e_machine(ENDIAN);
    match if is_native { machine } else { machine.swap_bytes() } {
        elf::EM_BPF => {}
        other => return Err(Error::WrongMachine(machine_name(other))),
    }
    if !is_native {
        return Err(Error::WrongByteOrder);
    }
    if !header.is_supported() || header.e_type(ENDIAN) != elf::ET_REL {
        return Err(Error::damaged("it is not a 64-bit relocatable file"));
    }
    let table_size =
        u64::from(header.e_shnum(ENDIAN)) * size_of::<SectionHeader64<NativeEndian>>() as u64;
    let needed = header.e_shoff(ENDIAN).saturating_add(table_size);
    if needed > size {
        return Err(Error::Truncated { size, needed });
    }
    Ok(header)
}

fn machine_name(machine: u16) -> String {
    match machine {
        elf::EM_X86_64 => "x86-64",
        elf::EM_386 => "x86",
        elf::EM_AARCH64 => "arm64",
        elf::EM_ARM => "arm",
        elf::EM_RISCV => "RISC-V",
        elf::EM_PPC64 => "ppc64",
        elf::EM_S390 => "s390",
        other => return format!("machine type {other}"),
    }
    .to_owned()
}

fn text(name: &[u8]) -> Result<&str, Error> {
    str::from_utf8(name).map_err(|_| Error::damaged("a name is not UTF-8"))
}

struct Budget(usize);

impl Budget {
    fn spend(&mut self, bytes: usize) -> Result<(), Error> {
        self.0 = self
            .0
            .checked_sub(bytes)
            .ok_or_else(|| Error::damaged("its sections or names overlap"))?;
        Ok(())
    }
}
