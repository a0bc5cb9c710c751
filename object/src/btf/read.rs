//! Parses a `.BTF` section. The format is in the kernel's `Documentation/bpf/btf.rst`.

use super::{Btf, Constant, Declaration, Member, Span, Type, needs_escape};
use crate::Error;
use crate::elf::{bytes_at, word_at};

const MAGIC: u16 = 0xeb9f;

/// The kernel's own limit. It also bounds the search for a name's end.
const MAX_NAME: usize = 512;

mod kind {
    pub const INT: u32 = 1;
    pub const PTR: u32 = 2;
    pub const ARRAY: u32 = 3;
    pub const STRUCT: u32 = 4;
    pub const UNION: u32 = 5;
    pub const ENUM: u32 = 6;
    pub const FWD: u32 = 7;
    pub const TYPEDEF: u32 = 8;
    pub const VOLATILE: u32 = 9;
    pub const CONST: u32 = 10;
    pub const RESTRICT: u32 = 11;
    pub const FUNC: u32 = 12;
    pub const FUNC_PROTO: u32 = 13;
    pub const VAR: u32 = 14;
    pub const DATASEC: u32 = 15;
    pub const FLOAT: u32 = 16;
    pub const DECL_TAG: u32 = 17;
    pub const TYPE_TAG: u32 = 18;
    pub const ENUM64: u32 = 19;
}

impl Btf {
    pub fn parse(section: &[u8]) -> Result<Self, Error> {
        let (types, strings) =
            split(section).ok_or_else(|| Error::damaged("its BTF header is wrong"))?;
        let mut btf = Self { strings: plain_text(strings), ..Self::default() };
        btf.types.push(Type::default());
        let mut words = Words(types);
        while !words.0.is_empty() {
            let id = btf.types.len();
            let ty = btf
                .read_type(&mut words)
                .ok_or_else(|| Error::damaged(format_args!("BTF type {id} cannot be read")))?;
            btf.types.push(ty);
        }
        btf.lay_out();
        Ok(btf)
    }

    fn read_type(&mut self, words: &mut Words) -> Option<Type> {
        let [name, info, size_or_type] = words.take()?;
        let (kind, count, flag) = ((info >> 24) & 0x1f, info & 0xffff, info >> 31 == 1);
        let declaration = match kind {
            kind::INT => words.take().map(|[encoding]| Declaration::Integer { encoding })?,
            kind::FLOAT => Declaration::Float,
            kind::PTR => Declaration::Pointer(size_or_type),
            kind::ARRAY => {
                words.take().map(|[element, _, length]| Declaration::Array { element, length })?
            }
            kind::STRUCT | kind::UNION => Declaration::Record {
                is_union: kind == kind::UNION,
                members: self.read_members(words, count, flag)?,
            },
            kind::ENUM | kind::ENUM64 => Declaration::Enum {
                signed: flag,
                constants: self.read_constants(words, count, kind == kind::ENUM64, flag)?,
            },
            kind::TYPEDEF => Declaration::Typedef(size_or_type),
            kind::VOLATILE | kind::CONST | kind::RESTRICT | kind::TYPE_TAG => {
                Declaration::Qualifier(size_or_type)
            }
            kind::VAR => words.skip(1).map(|()| Declaration::Variable(size_or_type))?,
            kind::FWD | kind::FUNC => Declaration::Other,
            kind::FUNC_PROTO => words.skip(2 * count).map(|()| Declaration::Other)?,
            kind::DATASEC => words.skip(3 * count).map(|()| Declaration::Other)?,
            kind::DECL_TAG => words.skip(1).map(|()| Declaration::Other)?,
            _ => return None,
        };
        let has_size = matches!(
            kind,
            kind::INT | kind::FLOAT | kind::STRUCT | kind::UNION | kind::ENUM | kind::ENUM64
        );
        Some(Type {
            name: self.name_at(name)?,
            size: if has_size { size_or_type } else { 0 },
            declaration,
        })
    }

    fn read_members(&mut self, words: &mut Words, count: u32, has_widths: bool) -> Option<Span> {
        let first = self.members.len();
        for _ in 0..count {
            let [name, type_id, offset] = words.take()?;
            let (bit_offset, bits) =
                if has_widths { (offset & 0xff_ffff, (offset >> 24) as u8) } else { (offset, 0) };
            self.members.push(Member { name: self.name_at(name)?, type_id, bit_offset, bits });
        }
        Some(Span::new(first, self.members.len()))
    }

    fn read_constants(
        &mut self,
        words: &mut Words,
        count: u32,
        wide: bool,
        signed: bool,
    ) -> Option<Span> {
        let first = self.constants.len();
        for _ in 0..count {
            let [name, low] = words.take()?;
            let value = if wide {
                let [high] = words.take()?;
                let value = u64::from(high) << 32 | u64::from(low);
                if signed { i128::from(value.cast_signed()) } else { i128::from(value) }
            } else if signed {
                i128::from(low.cast_signed())
            } else {
                i128::from(low)
            };
            self.constants.push(Constant { name: self.name_at(name)?, value });
        }
        self.constants[first..].sort_by_key(|constant| constant.value);
        Some(Span::new(first, self.constants.len()))
    }

    fn name_at(&self, offset: u32) -> Option<Span> {
        let start = offset as usize;
        let rest = self.strings.as_bytes().get(start..)?;
        let length = rest.iter().take(MAX_NAME).take_while(|&&byte| byte != 0).count();
        Some(Span::new(start, start + length))
    }
}

/// The types and the strings.
fn split(section: &[u8]) -> Option<(&[u8], &[u8])> {
    if bytes_at(section, 0)? != MAGIC.to_ne_bytes() {
        return None;
    }
    let body = section.get(word_at(section, 4)? as usize..)?;
    let part = |field| {
        let (offset, length) = (word_at(section, field)?, word_at(section, field + 4)?);
        body.get(offset as usize..)?.get(..length as usize)
    };
    Some((part(8)?, part(16)?))
}

/// The string table with every offset kept, and nothing left in it that would need escaping.
/// It also holds lines of source, which can be in any encoding.
fn plain_text(strings: &[u8]) -> String {
    let is_sound = |text: &str| !text.contains(|c: char| !c.is_ascii() && needs_escape(c));
    let keep_unicode = !strings.is_ascii() && str::from_utf8(strings).is_ok_and(is_sound);
    let plain = strings.iter().map(|&byte| match byte {
        0 => 0,
        0x80.. if keep_unicode => byte,
        ..0x80 if !needs_escape(byte.into()) => byte,
        _ => b'_',
    });
    String::from_utf8(plain.collect()).unwrap_or_default()
}

struct Words<'a>(&'a [u8]);

impl Words<'_> {
    fn take<const N: usize>(&mut self) -> Option<[u32; N]> {
        let (words, _) = self.0.as_chunks();
        let taken = words.first_chunk::<N>()?.map(u32::from_ne_bytes);
        self.skip(N as u32)?;
        Some(taken)
    }

    fn skip(&mut self, words: u32) -> Option<()> {
        self.0 = self.0.get(words as usize * 4..)?;
        Some(())
    }
}
