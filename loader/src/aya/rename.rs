//! Gives TC sections the one name that aya-obj knows for them.

use std::borrow::Cow;
use std::collections::HashMap;

use object::NativeEndian;
use object::elf::{FileHeader64, SectionHeader64};
use object::pod::slice_from_bytes_mut;
use object::read::elf::{FileHeader, SectionHeader};

const ENDIAN: NativeEndian = NativeEndian {};
const BTF_HEADER_LENGTH: usize = 4;
const BTF_STRINGS_OFFSET: usize = 16;
const BTF_STRINGS_LENGTH: usize = 20;
/// Where the header of `.BTF.ext` has the offset and the length of its function info, its line info and,
/// if it is long enough, its CO-RE relocations.
const INFO_TABLES: [usize; 3] = [8, 16, 24];

/// Gives `None` if the object is damaged.
pub fn tc_sections(object: &[u8]) -> Option<Cow<'_, [u8]>> {
    let file = FileHeader64::<NativeEndian>::parse(object).ok()?;
    let table = file.sections(ENDIAN, object).ok()?;
    let mut headers = table.iter().as_slice().to_vec();
    let names_index = file.shstrndx(ENDIAN, object).ok()? as usize;
    let mut names = headers.get(names_index)?.data(ENDIAN, object).ok()?.to_vec();
    let mut renamed = HashMap::new();
    for header in &mut headers {
        let name = table.section_name(ENDIAN, header).ok()?;
        if str::from_utf8(name).is_ok_and(bpfapp_object::is_tc_section) {
            let new = renamed.entry(name).or_insert([b"classifier/", name, b"\0"].concat());
            header.sh_name.set(ENDIAN, names.len().try_into().ok()?);
            names.extend_from_slice(new);
        }
    }
    if renamed.is_empty() {
        return Some(object.into());
    }

    let mut changed = vec![(names_index, names)];
    let section = |name: &[u8]| {
        let (index, header) = table.section_by_name(ENDIAN, name)?;
        Some((index.0, header.data(ENDIAN, object).ok()?.to_vec()))
    };
    if let (Some(mut btf), Some(mut info)) = (section(b".BTF"), section(b".BTF.ext")) {
        rename_in_info(&mut btf.1, &mut info.1, &renamed)?;
        changed.extend([btf, info]);
    }
    // Strings overlap, so none can be changed where it is. The changed sections go to the end.
    let mut object = object.to_vec();
    for (index, contents) in changed {
        object.resize(object.len().next_multiple_of(8), 0);
        headers[index].sh_offset.set(ENDIAN, object.len() as u64);
        headers[index].sh_size.set(ENDIAN, contents.len() as u64);
        object.extend(contents);
    }
    let place = object.get_mut(file.e_shoff(ENDIAN) as usize..)?;
    let (place, _) = slice_from_bytes_mut::<SectionHeader64<_>>(place, headers.len()).ok()?;
    place.copy_from_slice(&headers);
    Some(object.into())
}

/// Those tables name their sections by strings, which are the last part of the BTF.
fn rename_in_info(
    btf: &mut Vec<u8>,
    info: &mut [u8],
    renamed: &HashMap<&[u8], Vec<u8>>,
) -> Option<()> {
    let strings = word(btf, BTF_HEADER_LENGTH)? + word(btf, BTF_STRINGS_OFFSET)?;
    btf.truncate(strings + word(btf, BTF_STRINGS_LENGTH)?);
    let header = word(info, BTF_HEADER_LENGTH)?;
    for table in INFO_TABLES.into_iter().filter(|table| table + 8 <= header) {
        let start = header + word(info, table)?;
        let end = start + word(info, table + 4)?;
        // A record's size; then for each section its name, the number of its records, and those.
        let mut at = start + 4;
        while at < end {
            let name = btf.get(strings + word(info, at)?..)?.split(|&byte| byte == 0).next()?;
            if let Some(new) = renamed.get(name) {
                set_word(info, at, btf.len() - strings)?;
                btf.extend(new);
            }
            at = at.checked_add(8 + word(info, at + 4)? * word(info, start)?)?;
        }
    }
    let length = btf.len().checked_sub(strings)?;
    set_word(btf, BTF_STRINGS_LENGTH, length)
}

fn word(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

fn set_word(bytes: &mut [u8], at: usize, word: usize) -> Option<()> {
    *bytes.get_mut(at..)?.first_chunk_mut()? = u32::try_from(word).ok()?.to_ne_bytes();
    Some(())
}
