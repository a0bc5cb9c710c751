//! From a JSON value to bytes.

use serde_json::{Map as Table, Value};

use super::scalar::{self, Number, mismatch, quote};
use super::{Elements, address, bit_position, is_big_endian, is_word};
use crate::btf::{Btf, Form, Integer, Layout, Member, Span, Style};
use crate::{ValueError, byte_count, choices};

type Outcome = Result<(), ValueError>;

pub(crate) fn encode(btf: &Btf, layout: Layout, value: &Value) -> Result<Vec<u8>, ValueError> {
    let size = layout.size as usize;
    let mut encoder = Encoder { btf, bytes: vec![0; size], written: vec![0; size] };
    encoder.value(0, layout, value)?;
    Ok(encoder.bytes)
}

struct Encoder<'a> {
    btf: &'a Btf,
    bytes: Vec<u8>,
    /// The bits that have been given, to catch members of a union that disagree.
    written: Vec<u8>,
}

impl Encoder<'_> {
    fn value(&mut self, at: usize, layout: Layout, value: &Value) -> Outcome {
        if let Some(bytes) = self.raw(layout, value) {
            return self.put(at, &bytes?);
        }
        match (layout.form, value) {
            (Form::Opaque, _) => self.untyped(at, layout.size, value),
            (Form::Integer(integer), _) => self.integer(at, layout.size, integer, value),
            (Form::Float, _) => self.float(at, layout.size, value),
            (Form::Array { element, length }, Value::Array(items)) => {
                self.items(at, self.btf.layout(element), length, items)
            }
            (Form::Array { .. }, Value::String(text)) => {
                self.text(at, layout.size, Elements::of(self.btf, layout), text)
            }
            (Form::Array { .. }, _) => Err(mismatch(
                value,
                match Elements::of(self.btf, layout) {
                    Elements::Other => "an array",
                    _ => "a string or an array",
                },
            )),
            (Form::Record { members, .. } | Form::Address { members }, Value::Object(table)) => {
                self.table(at, members, table)
            }
            (Form::Address { .. }, _) => self.address(at, layout.size, value),
            (Form::Record { is_union, members }, _) => {
                self.shorthand(at, layout.size, is_union, members, value)
            }
        }
    }

    /// The bytes of `{ bytes = [..] }`, of `{ hex = ".." }`, or of an array where no array is
    /// due. `None` if the value is none of these.
    fn raw(&self, layout: Layout, value: &Value) -> Option<Result<Vec<u8>, ValueError>> {
        let size = layout.size as usize;
        let bytes = match value {
            Value::Array(items) if !matches!(layout.form, Form::Array { .. }) => raw_bytes(items),
            Value::Object(table) if table.len() == 1 => {
                let (key, content) = table.iter().next()?;
                // A field of the same name comes first, unless these can only be the whole.
                let is_field = |length| {
                    self.field_named(layout, key)
                        .is_some_and(|field| field.size as usize == size || length != size)
                };
                match (key.as_str(), content) {
                    ("bytes", Value::Array(items)) if !is_field(items.len()) => raw_bytes(items),
                    ("hex", Value::String(digits)) if self.field_named(layout, key).is_none() => {
                        hex::decode(digits).map_err(|_| {
                            ValueError::new(format!(
                                "{} is not hex; give two digits for each byte",
                                quote(digits)
                            ))
                        })
                    }
                    _ => return None,
                }
            }
            _ => return None,
        };
        Some(bytes.and_then(|bytes| {
            if bytes.len() == size {
                return Ok(bytes);
            }
            Err(ValueError::new(format!(
                "raw bytes must be the size of the type; give {size}, not {}",
                bytes.len()
            )))
        }))
    }

    fn field_named(&self, layout: Layout, name: &str) -> Option<Layout> {
        let (Form::Record { members, .. } | Form::Address { members }) = layout.form else {
            return None;
        };
        self.find_field(members, name).map(|field| self.btf.layout(field.type_id))
    }

    fn find_field(&self, members: Span, name: &str) -> Option<Member> {
        let mut found = None;
        self.btf.for_each_field(members, 0, &mut |field| {
            if found.is_none() && self.btf.name(field.name) == name {
                found = Some(field);
            }
        });
        found
    }

    fn untyped(&mut self, at: usize, size: u32, value: &Value) -> Outcome {
        if is_word(size)
            && let Some(number) = Number::read(value)?
        {
            return self.put_integer(
                at,
                size,
                Style::Plain,
                number.fit(number.negative, size * 8)?,
            );
        }
        if let Some(text) = value.as_str() {
            // The key of an LPM trie is a prefix length and an address.
            if matches!(size, 8 | 20) && address::resembles_one(text) {
                return self.network(at, at + 4, size - 4, text);
            }
            if !is_word(size) || address::resembles_one(text) {
                return self.text(
                    at,
                    size,
                    if is_word(size) { Elements::Other } else { Elements::Bytes },
                    text,
                );
            }
        }
        let number = if is_word(size) { "a whole number, or " } else { "" };
        let raw = format!(
            "{number}{} as {{ hex = \"..\" }}, since the object has no BTF for it",
            byte_count(size as usize)
        );
        Err(mismatch(value, &raw))
    }

    fn integer(&mut self, at: usize, size: u32, integer: Integer, value: &Value) -> Outcome {
        if matches!((size, integer.style), (4 | 16, Style::Plain | Style::Network))
            && value.as_str().is_some_and(address::resembles_one)
        {
            return self.address(at, size, value);
        }
        let bits = scalar::integer(self.btf, integer, size * 8, value)?;
        self.put_integer(at, size, integer.style, bits)
    }

    fn float(&mut self, at: usize, size: u32, value: &Value) -> Outcome {
        let number = value.as_f64().ok_or_else(|| mismatch(value, "a number"))?;
        match size {
            4 if (number as f32).is_finite() => self.put(at, &(number as f32).to_ne_bytes()),
            4 => Err(ValueError::new(format!(
                "{number:e} does not fit a 32-bit float; give at most {:e}",
                f32::MAX
            ))),
            _ => self.put(at, &number.to_ne_bytes()),
        }
    }

    fn items(&mut self, at: usize, element: Layout, length: u32, items: &[Value]) -> Outcome {
        if items.len() > length as usize {
            return Err(ValueError::new(format!(
                "{} elements do not fit; give at most {length}",
                items.len()
            )));
        }
        items.iter().enumerate().try_for_each(|(index, item)| {
            self.value(at + index * element.size as usize, element, item)
                .map_err(|error| error.within(&format!("[{index}]")))
        })
    }

    /// A string into an array, as text or as an address.
    fn text(&mut self, at: usize, size: u32, elements: Elements, text: &str) -> Outcome {
        let has_room = text.len() < size as usize;
        let may_be_address = address::kind(size as usize).is_some() && address::resembles_one(text);
        let is_address = match elements {
            // No IPv4 or MAC address fits its own size as text, so those two are not in doubt.
            Elements::Chars => may_be_address && !has_room && size != 16,
            Elements::Bytes => may_be_address,
            Elements::Other => true,
        };
        if is_address {
            return self.address(at, size, &text.into());
        }
        if text.contains('\0') {
            return Err(ValueError::new(
                "a NUL would end the string early; give raw bytes as { hex = \"..\" }",
            ));
        }
        if !has_room {
            return Err(ValueError::new(format!(
                "{} is {} long; give at most {}, which leaves room for the NUL",
                quote(text),
                byte_count(text.len()),
                size.saturating_sub(1)
            )));
        }
        self.put(at, text.as_bytes())?;
        self.put(at + text.len(), &[0])
    }

    fn address(&mut self, at: usize, size: u32, value: &Value) -> Outcome {
        match (value.as_str().and_then(address::parse), address::kind(size as usize)) {
            (Some(bytes), _) if bytes.len() == size as usize => self.put(at, &bytes),
            (_, Some(kind)) => Err(mismatch(value, kind)),
            (_, None) => Err(mismatch(
                value,
                &format!("an array that fits its {}", byte_count(size as usize)),
            )),
        }
    }

    fn network(&mut self, prefix_at: usize, address_at: usize, size: u32, text: &str) -> Outcome {
        let (prefix, address) = address::parse_network(text, size as usize)?;
        self.put(prefix_at, &prefix.to_ne_bytes())?;
        self.put(address_at, &address)
    }

    fn table(&mut self, at: usize, members: Span, table: &Table<String, Value>) -> Outcome {
        for (name, value) in table {
            let Some(field) = self.find_field(members, name) else {
                return Err(ValueError::new(format!(
                    "no field {}; it has: {}",
                    quote(name),
                    self.field_names(members)
                )));
            };
            self.field(at, field, value).map_err(|error| error.within(&format!(".{name}")))?;
        }
        Ok(())
    }

    fn field(&mut self, at: usize, field: Member, value: &Value) -> Outcome {
        let layout = self.btf.layout(field.type_id);
        let (bits @ 1.., Form::Integer(integer)) = (u32::from(field.bits), layout.form) else {
            return self.value(at + field.bit_offset as usize / 8, layout, value);
        };
        let number = scalar::integer(self.btf, integer, bits, value)?;
        (0..bits).try_for_each(|index| {
            let (byte, mask) = bit_position(field.bit_offset, bits, index);
            self.put_bits(at + byte, mask, if number >> index & 1 == 1 { mask } else { 0 })
        })
    }

    /// Something other than a table into a record: its only field, a network or an address.
    fn shorthand(
        &mut self,
        at: usize,
        size: u32,
        is_union: bool,
        members: Span,
        value: &Value,
    ) -> Outcome {
        let size_of = |field: &Member| {
            if field.bits == 0 { self.btf.layout(field.type_id).size } else { 0 }
        };
        let text = value.as_str().filter(|text| address::resembles_one(text));
        let fields = self.btf.fields(members);
        match (fields.as_slice(), text) {
            (&[only], _) => self.field(at, only, value),
            ([prefix, address], Some(text))
                if (prefix.bit_offset, size_of(prefix)) == (0, 4)
                    && address.bit_offset >= 32
                    && matches!(size_of(address), 4 | 16)
                    && (text.contains('/') || self.btf.name(prefix.name).contains("prefix")) =>
            {
                self.network(at, at + address.bit_offset as usize / 8, size_of(address), text)
            }
            (_, Some(text))
                if is_union
                    && let Some(bytes) = address::parse(text)
                    && fields.iter().any(|field| {
                        field.bit_offset == 0 && size_of(field) as usize == bytes.len()
                    }) =>
            {
                self.put(at, &bytes)
            }
            (_, Some(_)) if is_union && address::kind(size as usize).is_some() => {
                self.address(at, size, value)
            }
            _ => Err(mismatch(
                value,
                &format!("a table of its fields: {}", self.field_names(members)),
            )),
        }
    }

    fn field_names(&self, members: Span) -> String {
        choices(self.btf.fields(members).iter().map(|field| self.btf.name(field.name)))
    }

    fn put_integer(&mut self, at: usize, size: u32, style: Style, bits: u128) -> Outcome {
        let size = size as usize;
        if is_big_endian(style) {
            self.put(at, &bits.to_be_bytes()[16 - size..])
        } else {
            self.put(at, &bits.to_le_bytes()[..size])
        }
    }

    fn put(&mut self, at: usize, bytes: &[u8]) -> Outcome {
        bytes.iter().zip(at..).try_for_each(|(&byte, at)| self.put_bits(at, 0xff, byte))
    }

    fn put_bits(&mut self, at: usize, mask: u8, bits: u8) -> Outcome {
        if (self.bytes[at] ^ bits) & mask & self.written[at] != 0 {
            return Err(ValueError::new(
                "it disagrees with another member of its union; give only one of them",
            ));
        }
        self.bytes[at] |= bits;
        self.written[at] |= mask;
        Ok(())
    }
}

fn raw_bytes(items: &[Value]) -> Result<Vec<u8>, ValueError> {
    let byte = |(index, item): (usize, &Value)| {
        let byte = item.as_u64().and_then(|number| u8::try_from(number).ok());
        byte.ok_or_else(|| {
            ValueError::new("an array here is raw bytes; give 0 to 255")
                .within(&format!("[{index}]"))
        })
    };
    items.iter().enumerate().map(byte).collect()
}
