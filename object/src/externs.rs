//! What programs can reach, so that the rest of their object neither loads nor fails them.

use std::collections::{BTreeMap, HashSet};

use object::elf::STB_WEAK;

use crate::Error;
use crate::elf::{Elf, Section, bytes_at};

const INSTRUCTION: u64 = 8;
const CALL: u8 = 0x85;
/// The register byte of a call to another BPF function.
const PSEUDO_CALL: u8 = if cfg!(target_endian = "big") { 0x01 } else { 0x10 };

/// Marks weak every undefined symbol (kfunc, ksym, kconfig) that `programs` cannot reach through
/// calls, callbacks and the filled slots of the maps that they use.
///
/// libbpf resolves all of an object's externs, and fails if a strong one is not in the kernel.
pub fn weaken_unused_externs(bytes: &mut [u8], programs: &[&str]) -> Result<(), Error> {
    let elf = Elf::parse(bytes)?;
    let externs: Vec<_> = (0..elf.symbols.len()).filter(|&i| elf.symbols[i].is_extern()).collect();
    if externs.is_empty() {
        return Ok(());
    }
    let used = reach(&elf, programs).externs;
    let unused = externs.into_iter().filter(|index| !used.contains(index));
    let offsets: Vec<_> = unused.map(|index| elf.symbol_info_offset(index)).collect();
    for offset in offsets {
        if let Some(info) = bytes.get_mut(offset) {
            *info = STB_WEAK << 4 | (*info & 0xf);
        }
    }
    Ok(())
}

/// `programs`, and those that their tail calls can lead to through the slots that the object fills.
pub fn programs_reached_from(bytes: &[u8], programs: &[&str]) -> Result<Vec<String>, Error> {
    let elf = Elf::parse(bytes)?;
    let words = reach(&elf, programs).words;
    let reached =
        elf.programs().filter(|(section, symbol)| words.contains(&(section.index, symbol.offset)));
    Ok(reached.map(|(_, symbol)| symbol.name.into()).collect())
}

struct Reach {
    /// By symbol index.
    externs: HashSet<usize>,
    /// By section and offset.
    words: HashSet<(usize, u64)>,
}

fn reach(elf: &Elf, programs: &[&str]) -> Reach {
    let relocations: BTreeMap<_, _> = elf
        .sections
        .iter()
        .filter(|section| section.is_code || section.name == ".maps")
        .flat_map(|section| section.relocations().map(|r| ((section.index, r.offset), r.symbol)))
        .collect();
    let names: HashSet<_> = programs.iter().collect();
    let roots = elf.programs().filter(|(_, symbol)| names.contains(&symbol.name));
    let mut pending: Vec<_> =
        roots.map(|(section, symbol)| (section.index, symbol.offset)).collect();
    let mut visited = HashSet::new();
    let mut used = HashSet::new();

    while let Some((section, offset)) = pending.pop() {
        let Some(definition) = elf.definition_at(section, offset) else {
            continue;
        };
        let section = &elf.sections[section];
        if !section.is_code && section.name != ".maps" {
            continue;
        }
        for offset in definition.range().step_by(INSTRUCTION as usize) {
            // By word and not by function, since a damaged file's functions can overlap.
            if !visited.insert((section.index, offset)) {
                break;
            }
            let Some(word) = bytes_at(section.data, offset) else {
                break;
            };
            match relocations
                .get(&(section.index, offset))
                .and_then(|&i| Some((i, elf.symbols.get(i)?)))
            {
                Some((index, symbol)) if symbol.is_extern() => {
                    used.insert(index);
                }
                Some((_, symbol)) => {
                    pending.push((symbol.section, target(section, word, symbol.offset)))
                }
                None if section.is_code && word[..2] == [CALL, PSEUDO_CALL] => {
                    pending.push((section.index, target(section, word, offset)));
                }
                None => {}
            }
        }
    }
    Reach { externs: used, words: visited }
}

/// Where a call, a load of an address or a map's slot leads, counting from `base`.
fn target(section: &Section, word: [u8; 8], base: u64) -> u64 {
    let [opcode, _, _, _, immediate @ ..] = word;
    let immediate = i64::from(i32::from_ne_bytes(immediate));
    base.wrapping_add_signed(match opcode {
        _ if !section.is_code => i64::from_ne_bytes(word),
        CALL => (immediate + 1) * INSTRUCTION as i64,
        _ => immediate,
    })
}
