//! What one parser or the other does not do with an ELF file.

use std::mem::offset_of;

use object::elf::Sym64;
use object::{Endianness, File, Object, ObjectSection, ObjectSymbol, SectionIndex, SymbolKind};

pub fn section_name(object: &[u8], index: usize) -> Option<&str> {
    let file = File::parse(object).ok()?;
    file.section_by_index(SectionIndex(index)).ok()?.name().ok()
}

pub fn license(object: &[u8]) -> Option<String> {
    let file = File::parse(object).ok()?;
    let bytes = file.section_by_name("license")?.data().ok()?;
    let text = bytes.split(|&byte| byte == 0).next()?;
    Some(String::from_utf8_lossy(text).into_owned())
}

/// Makes a function's symbol a mere label, so that libbpf sees no program there. Gives `None` if
/// there is no such function.
pub fn hide_function(object: &mut [u8], name: &str) -> Option<()> {
    type Symbol = Sym64<Endianness>;
    const TYPE_BITS: u8 = 0x0f;
    let file = File::parse(&*object).ok()?;
    let (table, _) = file.section_by_name(".symtab")?.file_range()?;
    let symbol = (file.symbols())
        .find(|symbol| symbol.kind() == SymbolKind::Text && symbol.name() == Ok(name))?;
    let at = table as usize + symbol.index().0 * size_of::<Symbol>() + offset_of!(Symbol, st_info);
    let info = object.get_mut(at).filter(|info| **info & TYPE_BITS != 0)?;
    *info &= !TYPE_BITS;
    Some(())
}
