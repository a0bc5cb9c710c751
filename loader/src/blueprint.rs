//! A loaded XDP or TC program in the form that chains are linked from.
//!
//! Blueprints outlive the release that wrote them. The bytes are [`MAGIC`], [`VERSION`], and then five
//! parts, each after its length: the header as JSON, instructions, function info, line info and
//! BTF. Numbers are 32 bits in the machine's order. Readers skip header fields and parts that they
//! do not know, so only a change of meaning needs a new version.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use bpf::ProgramDefinition;
use bpfapp_fuse::Instruction;
use bpfapp_fuse::instruction::pseudo;
use serde::{Deserialize, Serialize};

const MAGIC: &[u8; 8] = b"bpfimage";
const VERSION: u32 = 1;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub name: String,
    pub program_type: u32,
    pub attach_type: u32,
    pub frags: bool,
    pub license: String,
    /// The instructions that the verifier processed.
    pub verifier_cost: u32,
    /// Zero if what was loaded is a chain of one, and so cannot stand for the program in another.
    pub program_id: u32,
    /// The verdicts on which that chain proceeds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proceeds_on: Option<Vec<i32>>,
    /// Zero if the program has no BTF.
    pub btf_id: u32,
    /// The id of a module's BTF, by the offset field of the kfunc calls that go to it.
    pub modules: BTreeMap<i16, u32>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Blueprint {
    pub header: Header,
    /// Holds kernel ids where a load takes descriptors of maps and of module BTF.
    pub code: Vec<Instruction>,
    pub functions: Vec<[u32; 2]>,
    pub lines: Vec<[u32; 4]>,
    /// As the kernel accepted it.
    pub btf: Vec<u8>,
}

impl Blueprint {
    /// Records `program`. The descriptors in its definition must still be open.
    pub fn capture(
        definition: &ProgramDefinition,
        modules: BTreeMap<i16, u32>,
        program: BorrowedFd,
        proceeds_on: Option<Vec<i32>>,
    ) -> io::Result<Self> {
        let info = bpf::program_info(program)?;
        let mut blueprint = Self {
            header: Header {
                name: definition.name.into(),
                program_type: definition.program_type,
                attach_type: definition.attach_type,
                frags: definition.flags & libbpf_sys::BPF_F_XDP_HAS_FRAGS != 0,
                license: definition.license.into(),
                verifier_cost: info.verified_insns,
                program_id: if proceeds_on.is_some() { 0 } else { info.id },
                proceeds_on,
                btf_id: info.btf_id,
                modules,
            },
            code: definition.code.to_vec(),
            ..Self::default()
        };
        let mut map_ids = HashMap::new();
        translate(&mut blueprint.code, |reference, fd| match reference {
            Reference::Map => match map_ids.get(&fd) {
                Some(&id) => Ok(id),
                None => Ok(*map_ids.entry(fd).or_insert(bpf::map_info(fd)?.id as i32)),
            },
            Reference::Module => bpf::btf_info(fd).map(|info| info.id as i32),
        })?;
        if info.btf_id != 0 {
            blueprint.btf = bpf::btf_bytes(bpf::btf_by_id(info.btf_id)?.as_fd())?;
            blueprint.functions = definition.functions.to_vec();
            blueprint.lines = definition.lines.to_vec();
        }
        Ok(blueprint)
    }

    pub fn encode(&self) -> Vec<u8> {
        let words = |words: &[u32]| words.iter().flat_map(|w| w.to_ne_bytes()).collect();
        let parts: [&Vec<u8>; 5] = [
            &serde_json::to_vec(&self.header).expect("a header has only strings and numbers"),
            &self.code.iter().flat_map(|i| i.to_bytes()).collect(),
            &words(self.functions.as_flattened()),
            &words(self.lines.as_flattened()),
            &self.btf,
        ];
        let mut bytes = [MAGIC.as_slice(), &VERSION.to_ne_bytes()].concat();
        for part in parts {
            bytes.extend((part.len() as u32).to_ne_bytes());
            bytes.extend_from_slice(part);
        }
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, String> {
        let damaged = || "its blueprint is damaged".to_owned();
        let mut rest = bytes.strip_prefix(MAGIC).ok_or_else(damaged)?;
        match take_word(&mut rest).ok_or_else(damaged)? {
            VERSION => Self::decode_parts(rest).ok_or_else(damaged),
            other => {
                Err(format!("its blueprint has version {other}, which is from a later release"))
            }
        }
    }

    fn decode_parts(mut rest: &[u8]) -> Option<Self> {
        let mut part = || {
            let length = take_word(&mut rest)?;
            rest.split_off(..length as usize)
        };
        Some(Self {
            header: serde_json::from_slice(part()?).ok()?,
            code: (whole_chunks(part()?)?.iter())
                .map(|&bytes| Instruction::from_bytes(bytes))
                .collect(),
            functions: records(part()?)?,
            lines: records(part()?)?,
            btf: part()?.to_vec(),
        })
    }
}

/// If the program of this blueprint was loaded as a chain of one, the verdicts on which it proceeds.
pub fn proceeds_alone_on(blueprint: OwnedFd) -> io::Result<Option<Vec<i32>>> {
    let decoded = Blueprint::decode(&crate::note::contents(blueprint)?);
    Ok(decoded.ok().and_then(|blueprint| blueprint.header.proceeds_on))
}

pub fn is_module_call(instruction: &Instruction) -> bool {
    instruction.is_call(pseudo::KFUNC) && instruction.offset != 0
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Reference {
    Map,
    /// The BTF of the module that a kernel symbol belongs to.
    Module,
}

/// Replaces each number by which `code` names a kernel object: ids by descriptors, or back.
pub fn translate<E>(
    code: &mut [Instruction],
    mut replace: impl FnMut(Reference, i32) -> Result<i32, E>,
) -> Result<(), E> {
    for at in 1..code.len() {
        let (first, high) = (code[at - 1], code[at].immediate);
        if let Some(map) = first.map() {
            code[at - 1].immediate = replace(Reference::Map, map)?;
        } else if first.is_wide_load(pseudo::KERNEL_SYMBOL) && high != 0 {
            code[at].immediate = replace(Reference::Module, high)?;
        }
    }
    Ok(())
}

fn take_word(bytes: &mut &[u8]) -> Option<u32> {
    Some(u32::from_ne_bytes(bytes.split_off(..4)?.try_into().ok()?))
}

fn whole_chunks<T, const N: usize>(items: &[T]) -> Option<&[[T; N]]> {
    let (chunks, rest) = items.as_chunks();
    rest.is_empty().then_some(chunks)
}

fn records<const N: usize>(bytes: &[u8]) -> Option<Vec<[u32; N]>> {
    let words = whole_chunks(bytes)?.iter().copied().map(u32::from_ne_bytes);
    Some(whole_chunks(&words.collect::<Vec<_>>())?.to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Written out, so that a change to the format cannot pass unnoticed.
    fn version_one() -> Vec<u8> {
        let header = br#"{"name":"f","program_type":6,"attach_type":37,"frags":true,"license":"GPL","verifier_cost":2,"program_id":7,"btf_id":8,"modules":{"1":9}}"#;
        let words = |words: &[u32]| words.iter().flat_map(|w| w.to_ne_bytes()).collect();
        let parts: [Vec<u8>; 7] = [
            b"bpfimage".to_vec(),
            words(&[1, header.len() as u32]),
            header.to_vec(),
            words(&[8]),
            vec![0x95, 0, 0, 0, 0, 0, 0, 0],
            words(&[8, 0, 5, 16, 0, 1, 2, 3, 3]),
            b"btf".to_vec(),
        ];
        parts.concat()
    }

    #[test]
    fn version_one_is_read_and_written() {
        let blueprint = Blueprint::decode(&version_one()).unwrap();
        assert_eq!(blueprint.code, [Instruction::EXIT]);
        assert_eq!(blueprint.functions, [[0, 5]]);
        assert_eq!(blueprint.lines, [[0, 1, 2, 3]]);
        assert_eq!(blueprint.header.modules[&1], 9);
        assert_eq!(blueprint.encode(), version_one());
    }

    #[test]
    fn a_cut_or_later_blueprint_is_refused() {
        let mut bytes = version_one();
        for length in 0..bytes.len() {
            assert!(Blueprint::decode(&bytes[..length]).is_err(), "{length}");
        }
        bytes[8..12].copy_from_slice(&2u32.to_ne_bytes());
        assert!(Blueprint::decode(&bytes).unwrap_err().contains("version 2"));
    }
}
