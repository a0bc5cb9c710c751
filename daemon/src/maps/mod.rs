//! Reading and writing the contents of maps.

mod copy;
mod data;
mod declared;
mod raw;

use std::{
    io::{self, Write},
    net::IpAddr,
};

use bpfapp_api::EntryCodec;
use bpfapp_object::{Map, Object, Shape};
pub use data::DataSection;
pub use declared::{Declared, Edit};
pub use raw::RawMap;

/// A map in the kernel, with the types that its object gives it.
pub struct TypedMap<'a> {
    pub raw: RawMap,
    pub codec: EntryCodec<'a>,
}

impl<'a> TypedMap<'a> {
    pub fn open(id: u32, object: &'a Object, map: &Map) -> io::Result<Self> {
        let raw = RawMap::open(id)?;
        let fit = |shape: Shape, size| {
            if shape.size as usize == size { shape } else { Shape::untyped(size as u32) }
        };
        let (key, value) = (fit(map.key, raw.key_size()), fit(map.value, raw.value_size()));
        Ok(Self { codec: EntryCodec { object, key, value, per_cpu: raw.is_per_cpu() }, raw })
    }

    /// Appends a value as JSON; in a per-CPU map, a list.
    pub fn decode_value(&self, value: &[u8], json: &mut String) {
        json.push_str(if self.codec.per_cpu { "[" } else { "" });
        for (cpu, value) in value.chunks(self.raw.value_size().max(1)).enumerate() {
            json.push_str(if cpu > 0 { "," } else { "" });
            self.codec.object.decode(self.codec.value, value, json);
        }
        json.push_str(if self.codec.per_cpu { "]" } else { "" });
    }

    /// A trie's key is one member, in CIDR form.
    pub fn key_members(&self, key: &[u8]) -> Vec<(String, serde_json::Value)> {
        match network(key).filter(|_| self.has_networks()) {
            Some((address, length)) => vec![(String::new(), format!("{address}/{length}").into())],
            None => bpfapp_api::members::of(self.codec.object, self.codec.key, key),
        }
    }

    fn has_networks(&self) -> bool {
        let takes = |network: &str| self.codec.key(&network.into()).is_ok();
        self.raw.is_trie() && (takes("0.0.0.0/0") || takes("::/0"))
    }

    /// Writes one JSON array, or else `KEY: VALUE` lines.
    pub fn dump(&self, json: bool, output: &mut impl Write) -> io::Result<()> {
        let has_networks = self.has_networks();
        let (mut text, mut first) = (String::new(), true);
        self.raw.for_each(|key, value| {
            text.clear();
            if json {
                text += if first { "[\n{\"key\":" } else { ",\n{\"key\":" };
            }
            first = false;
            match network(key).filter(|_| has_networks) {
                Some((address, length)) => text += &format!("\"{address}/{length}\""),
                None => self.codec.object.decode(self.codec.key, key, &mut text),
            }
            text += match (json, self.codec.per_cpu) {
                (true, true) => ",\"values\":",
                (true, false) => ",\"value\":",
                (false, _) => ": ",
            };
            self.decode_value(value, &mut text);
            text += if json { "}" } else { "\n" };
            output.write_all(text.as_bytes())
        })?;
        if json {
            output.write_all(if first { b"[]\n" } else { b"\n]\n" })?;
        }
        output.flush()
    }
}

/// A trie's key as an address and a prefix length, if CIDR text would give the same key again.
fn network(key: &[u8]) -> Option<(IpAddr, u32)> {
    let (length, address) = key.split_first_chunk()?;
    let length = u32::from_ne_bytes(*length);
    let (address, bits, host_zeros) = match <[u8; 4]>::try_from(address) {
        Ok(v4) => (v4.into(), 32, u32::from_be_bytes(v4).trailing_zeros()),
        Err(_) => <[u8; 16]>::try_from(address)
            .map(|v6| (v6.into(), 128, u128::from_be_bytes(v6).trailing_zeros()))
            .ok()?,
    };
    (length <= bits && host_zeros >= bits - length).then_some((address, length))
}
