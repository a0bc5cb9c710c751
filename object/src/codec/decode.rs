//! From bytes to JSON text. A dump runs this for every entry, so it does not allocate.

use std::fmt::Write;

use super::{Elements, address, bit_position, is_big_endian, is_word};
use crate::btf::{Btf, Form, Integer, Layout, Member, Style};

pub(crate) fn decode(btf: &Btf, layout: Layout, bytes: &[u8], lossy: bool, json: &mut String) {
    let mut decoder = Decoder { btf, lossy, json };
    if bytes.len() == layout.size as usize {
        decoder.value(layout, bytes);
    } else {
        decoder.raw(bytes);
    }
}

struct Decoder<'a> {
    btf: &'a Btf,
    lossy: bool,
    json: &'a mut String,
}

impl Decoder<'_> {
    /// `bytes` is exactly the size of `layout`.
    fn value(&mut self, layout: Layout, bytes: &[u8]) {
        match layout.form {
            Form::Opaque if is_word(layout.size) => self.unsigned(word(bytes, Style::Plain)),
            Form::Opaque => self.raw(bytes),
            Form::Address { .. } => self.ip(bytes),
            Form::Integer(Integer { style: Style::Network, .. }) if layout.size == 4 => {
                self.ip(bytes)
            }
            Form::Integer(Integer { style: Style::Bool, .. }) if word(bytes, Style::Bool) > 1 => {
                self.raw(bytes)
            }
            Form::Integer(integer) => {
                self.integer(integer, layout.size * 8, word(bytes, integer.style))
            }
            Form::Float => self.float(bytes),
            Form::Array { element, length } => match Elements::of(self.btf, layout) {
                Elements::Chars => self.text(bytes),
                Elements::Bytes if length == 6 => self.mac(bytes),
                _ => self.items(self.btf.layout(element), length as usize, bytes),
            },
            Form::Record { members, .. } => {
                self.json.push('{');
                let (btf, start) = (self.btf, self.json.len());
                btf.for_each_field(members, 0, &mut |field| {
                    self.json.push_str(if self.json.len() == start { "\"" } else { ",\"" });
                    self.json.push_str(btf.name(field.name));
                    self.json.push_str("\":");
                    self.field(field, bytes);
                });
                self.json.push('}');
            }
        }
    }

    fn field(&mut self, field: Member, record: &[u8]) {
        let layout = self.btf.layout(field.type_id);
        let (bits @ 1.., Form::Integer(integer)) = (u32::from(field.bits), layout.form) else {
            let start = field.bit_offset as usize / 8;
            return self.value(layout, &record[start..start + layout.size as usize]);
        };
        let number = (0..bits).fold(0, |number, index| {
            let (byte, mask) = bit_position(field.bit_offset, bits, index);
            number | u128::from(record[byte] & mask != 0) << index
        });
        self.integer(integer, bits, number);
    }

    fn items(&mut self, element: Layout, length: usize, bytes: &[u8]) {
        let size = element.size as usize;
        self.json.push('[');
        for index in 0..length {
            if index > 0 {
                self.json.push(',');
            }
            self.value(element, &bytes[index * size..][..size]);
        }
        self.json.push(']');
    }

    fn integer(&mut self, integer: Integer, bits: u32, unsigned: u128) {
        let signed = (unsigned << (128 - bits)).cast_signed() >> (128 - bits);
        match integer.style {
            Style::Bool if unsigned <= 1 => {
                return self.json.push_str(if unsigned == 1 { "true" } else { "false" });
            }
            Style::Enum(constants) => {
                let constants = self.btf.constants(constants);
                let value = if integer.signed { signed } else { unsigned.cast_signed() };
                let first = constants.partition_point(|constant| constant.value < value);
                if let Some(constant) =
                    constants.get(first).filter(|constant| constant.value == value)
                {
                    return self.json.extend(["\"", self.btf.name(constant.name), "\""]);
                }
            }
            _ => {}
        }
        if !integer.signed || signed >= 0 {
            self.unsigned(unsigned);
        } else if let Ok(small) = i64::try_from(signed) {
            self.json.push_str(itoa::Buffer::new().format(small));
        } else {
            self.format(format_args!("\"{signed}\""));
        }
    }

    /// JSON readers lose digits beyond 64 bits, so such numbers are strings.
    fn unsigned(&mut self, number: u128) {
        match u64::try_from(number) {
            Ok(small) => self.json.push_str(itoa::Buffer::new().format(small)),
            Err(_) => self.format(format_args!("\"{number:#x}\"")),
        }
    }

    fn float(&mut self, bytes: &[u8]) {
        let bits = word(bytes, Style::Plain);
        let single = f32::from_bits(bits as u32);
        let number = if bytes.len() == 4 { f64::from(single) } else { f64::from_bits(bits as u64) };
        if !number.is_finite() {
            return self.raw(bytes);
        }
        if bytes.len() == 4 {
            // The short digits are read back as an f64, which very rarely rounds to a neighbour.
            let start = self.json.len();
            self.format(format_args!("{single:?}"));
            if self.json[start..].parse().is_ok_and(|read: f64| read as f32 == single) {
                return;
            }
            self.json.truncate(start);
        }
        self.format(format_args!("{number:?}"));
    }

    fn text(&mut self, bytes: &[u8]) {
        let end = bytes.iter().position(|&byte| byte == 0);
        let end = end.filter(|&end| bytes[end..].iter().all(|&byte| byte == 0));
        let exact = end.and_then(|end| str::from_utf8(&bytes[..end]).ok()).map(Into::into);
        let lossy = || bytes.split(|&byte| byte == 0).next().map(String::from_utf8_lossy);
        let Some(text) = exact.or_else(|| self.lossy.then(lossy)?) else {
            return self.raw(bytes);
        };
        self.json.push('"');
        for c in text.chars() {
            match c {
                '"' | '\\' => self.json.extend(['\\', c]),
                '\n' => self.json.push_str("\\n"),
                // More than JSON asks for, so that the text is safe on a terminal.
                _ if c.is_control() => self.format(format_args!("\\u{:04x}", u32::from(c))),
                _ => self.json.push(c),
            }
        }
        self.json.push('"');
    }

    fn ip(&mut self, bytes: &[u8]) {
        match address::ip(bytes) {
            Some(address) => self.format(format_args!("\"{address}\"")),
            None => self.raw(bytes),
        }
    }

    fn mac(&mut self, bytes: &[u8]) {
        for (index, &byte) in bytes.iter().enumerate() {
            self.json.push(if index == 0 { '"' } else { ':' });
            self.json.extend(hex_digits(byte));
        }
        self.json.push('"');
    }

    fn raw(&mut self, bytes: &[u8]) {
        self.json.push_str("{\"hex\":\"");
        self.json.extend(bytes.iter().flat_map(|&byte| hex_digits(byte)));
        self.json.push_str("\"}");
    }

    fn format(&mut self, arguments: std::fmt::Arguments) {
        // Writing to a String cannot fail.
        let _ = self.json.write_fmt(arguments);
    }
}

fn hex_digits(byte: u8) -> [char; 2] {
    [byte >> 4, byte & 0xf].map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)]))
}

/// At most 16 bytes as an unsigned number.
fn word(bytes: &[u8], style: Style) -> u128 {
    let append = |number, &byte| number << 8 | u128::from(byte);
    if is_big_endian(style) {
        bytes.iter().fold(0, append)
    } else {
        bytes.iter().rev().fold(0, append)
    }
}
