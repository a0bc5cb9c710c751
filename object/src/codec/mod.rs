//! Converts between JSON values and the bytes of a type.

mod address;
mod decode;
mod encode;
mod scalar;

pub(crate) use decode::decode;
pub(crate) use encode::encode;

use crate::btf::{Btf, Form, Integer, Layout, Style};

/// What an array's elements allow it to be written as, besides a list.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Elements {
    /// `char`: text.
    Chars,
    /// Other integers of one byte: text or an address.
    Bytes,
    Other,
}

impl Elements {
    fn of(btf: &Btf, array: Layout) -> Self {
        let Form::Array { element, .. } = array.form else {
            return Self::Other;
        };
        let element = btf.layout(element);
        match (element.size, element.form) {
            (1, Form::Integer(Integer { style: Style::Char, .. })) => Self::Chars,
            (1, Form::Integer(Integer { style: Style::Plain, .. })) => Self::Bytes,
            _ => Self::Other,
        }
    }
}

/// Whether bytes with no type are taken for a number.
fn is_word(size: u32) -> bool {
    matches!(size, 1 | 2 | 4 | 8)
}

/// The byte and the mask of bit `index`, counted from the least significant, of a bitfield.
fn bit_position(bit_offset: u32, bits: u32, index: u32) -> (usize, u8) {
    if cfg!(target_endian = "big") {
        let position = bit_offset + bits - 1 - index;
        (position as usize / 8, 0x80 >> (position % 8))
    } else {
        let position = bit_offset + index;
        (position as usize / 8, 1 << (position % 8))
    }
}

fn is_big_endian(style: Style) -> bool {
    style == Style::Network || cfg!(target_endian = "big")
}
