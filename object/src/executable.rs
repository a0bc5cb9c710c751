//! The places to probe in an ordinary program or library. Only the parts that are needed are read.

use std::fs::File;

use object::elf::{FileHeader64, PT_LOAD};
use object::read::elf::{ElfFile64, ProgramHeader, SectionHeader};
use object::{NativeEndian, Object as _, ObjectSection, ObjectSymbol, ReadCache, SymbolKind};

use crate::elf::bytes_at;

const USDT_NOTE: u32 = 3;
const ENDIAN: NativeEndian = NativeEndian {};

type Parsed<'a> = object::read::elf::ElfFile<'a, FileHeader64<NativeEndian>, &'a ReadCache<File>>;

pub struct Executable(ReadCache<File>);

/// One of the places at which a USDT probe fires. Offsets count from the start of the file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UsdtSite {
    /// `provider:name`
    pub probe: String,
    pub offset: u64,
    /// The counter by which the program learns that it is probed, or zero.
    pub semaphore: u64,
    /// As the assembler wrote them: `-4@%esi 8@-24(%rbp)`.
    pub arguments: String,
}

impl Executable {
    pub fn new(file: File) -> Self {
        Self(ReadCache::new(file))
    }

    fn parse(&self) -> Result<Parsed<'_>, object::Error> {
        ElfFile64::parse(&self.0)
    }

    /// The offsets of the functions whose names are wanted, sorted.
    pub fn functions(&self, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<u64>, object::Error> {
        let file = self.parse()?;
        let symbols = file.symbols().chain(file.dynamic_symbols());
        let mut offsets: Vec<_> = symbols
            .filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.is_definition())
            .filter(|symbol| symbol.name().is_ok_and(&is_wanted))
            .filter_map(|symbol| file_offset(&file, symbol.address()))
            .collect();
        offsets.sort_unstable();
        offsets.dedup();
        Ok(offsets)
    }

    pub fn usdt_sites(&self) -> Result<Vec<UsdtSite>, object::Error> {
        let (file, mut sites) = (self.parse()?, Vec::new());
        let Some(section) = file.section_by_name(".note.stapsdt") else { return Ok(sites) };
        let base = file.section_by_name(".stapsdt.base").map(|section| section.address());
        let Some(mut notes) = section.elf_section_header().notes(ENDIAN, &self.0)? else {
            return Ok(sites);
        };
        while let Some(note) = notes.next()? {
            if note.n_type(ENDIAN) == USDT_NOTE {
                sites.extend(usdt_site(&file, base, note.desc()));
            }
        }
        Ok(sites)
    }
}

fn usdt_site(file: &Parsed, base: Option<u64>, note: &[u8]) -> Option<UsdtSite> {
    let address = |index: u64| bytes_at(note, index * 8).map(u64::from_ne_bytes);
    let (site, noted_base, semaphore) = (address(0)?, address(1)?, address(2)?);
    // Prelinking moves the code and leaves the notes as they were.
    let moved_by = base.filter(|_| noted_base != 0).map_or(0, |base| base.wrapping_sub(noted_base));
    let offset = |address: u64| file_offset(file, address.wrapping_add(moved_by));
    let mut texts = note.get(24..)?.split(|byte| *byte == 0).map(String::from_utf8_lossy);
    Some(UsdtSite {
        probe: format!("{}:{}", texts.next()?, texts.next()?),
        offset: offset(site)?,
        semaphore: if semaphore == 0 { 0 } else { offset(semaphore)? },
        arguments: texts.next()?.into(),
    })
}

fn file_offset(file: &Parsed, address: u64) -> Option<u64> {
    let mut loaded =
        file.elf_program_headers().iter().filter(|part| part.p_type(ENDIAN) == PT_LOAD);
    loaded.find_map(|part| {
        let within = address.checked_sub(part.p_vaddr(ENDIAN))?;
        part.p_offset(ENDIAN).checked_add(within).filter(|_| within < part.p_memsz(ENDIAN))
    })
}
