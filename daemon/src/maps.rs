//! Reading and writing the contents of maps.

use std::io::{self, Write};

use bpfapp_api::EntryCodec;
use bpfapp_object::{Map, Object, Shape, map_type_name};
use libbpf_rs::{MapCore, MapFlags, MapHandle, MapType};
use serde_json::Value;

use crate::sys;

const BATCH_BYTES: usize = 256 << 10;
/// The kernel's own ENOTSUPP.
const NO_BATCHES: i32 = 524;

/// A map in the kernel, with the types that its object gives it.
pub struct TypedMap<'a> {
    handle: MapHandle,
    pub codec: EntryCodec<'a>,
}

impl<'a> TypedMap<'a> {
    pub fn open(id: u32, object: &'a Object, map: &Map) -> io::Result<Self> {
        let handle = MapHandle::from_map_id(id).map_err(io::Error::other)?;
        let fit = |shape: Shape, size| {
            if shape.size == size { shape } else { Shape::untyped(size) }
        };
        let (key, value) = (fit(map.key, handle.key_size()), fit(map.value, handle.value_size()));
        let per_cpu = handle.map_type().is_percpu();
        Ok(Self { handle, codec: EntryCodec { object, key, value, per_cpu } })
    }

    /// An entry's value as JSON.
    pub fn get(&self, key: &[u8]) -> io::Result<Option<String>> {
        let mut json = String::new();
        Ok(self.lookup(key)?.map(|values| {
            self.decode_values(&mut values.iter().map(Vec::as_slice), &mut json);
            json
        }))
    }

    /// `value` is one value, or one for each CPU in turn.
    pub fn set(&self, key: &[u8], value: &[u8]) -> io::Result<()> {
        let written = if self.codec.per_cpu {
            let cpus = libbpf_rs::num_possible_cpus().map_err(io::Error::other)?;
            let given = value.chunks(self.codec.value.size as usize);
            if given.len() != 1 && given.len() != cpus {
                return Err(io::Error::other(format!(
                    "give one value, or one for each of the {cpus} CPUs"
                )));
            }
            let values: Vec<_> = given.cycle().take(cpus).map(<[u8]>::to_vec).collect();
            self.handle.update_percpu(key, &values, MapFlags::ANY)
        } else {
            self.handle.update(key, value, MapFlags::ANY)
        };
        written.map_err(|error| match io::Error::last_os_error().raw_os_error() {
            Some(libc::E2BIG | libc::ENOSPC) => io::Error::other(format!(
                "it has room for only {} entries\n  raise max_entries",
                self.handle.max_entries()
            )),
            _ => io::Error::other(error),
        })
    }

    /// Returns whether there was such an entry. An array's is zeroed.
    pub fn delete(&self, key: &[u8]) -> io::Result<bool> {
        if self.is_array() {
            return self.set(key, &vec![0; self.codec.value.size as usize]).map(|()| true);
        }
        match self.handle.delete(key) {
            Err(error) if error.kind() == libbpf_rs::ErrorKind::NotFound => Ok(false),
            deleted => deleted.map(|()| true).map_err(io::Error::other),
        }
    }

    fn is_array(&self) -> bool {
        matches!(self.handle.map_type(), MapType::Array | MapType::PercpuArray)
    }

    fn lookup(&self, key: &[u8]) -> io::Result<Option<Vec<Vec<u8>>>> {
        match self.codec.per_cpu {
            true => self.handle.lookup_percpu(key, MapFlags::ANY),
            false => self.handle.lookup(key, MapFlags::ANY).map(|value| value.map(|one| vec![one])),
        }
        .map_err(io::Error::other)
    }

    fn decode_values(&self, values: &mut dyn Iterator<Item = &[u8]>, json: &mut String) {
        json.push_str(if self.codec.per_cpu { "[" } else { "" });
        for (cpu, value) in values.enumerate() {
            json.push_str(if cpu > 0 { "," } else { "" });
            self.codec.object.decode(self.codec.value, value, json);
        }
        json.push_str(if self.codec.per_cpu { "]" } else { "" });
    }

    /// Calls `visit` with each key and its value, or its value on each CPU.
    fn for_each(
        &self,
        mut visit: impl FnMut(&[u8], &mut dyn Iterator<Item = &[u8]>) -> io::Result<()>,
    ) -> io::Result<()> {
        let kind = self.handle.map_type();
        let has_entries = self.codec.key.size > 0
            && !matches!(
                kind,
                MapType::PerfEventArray
                    | MapType::SkStorage
                    | MapType::InodeStorage
                    | MapType::TaskStorage
                    | MapType::CGrpStorage
            );
        if !has_entries {
            let kind = map_type_name(kind.into());
            return Err(io::Error::other(format!(
                "the kernel does not list the entries of a {kind}"
            )));
        }
        let (key_size, entry_size) =
            (self.codec.key.size as usize, sys::bytes_per_entry(&self.handle)?);
        let stride = if kind.is_percpu() {
            (self.codec.value.size as usize).next_multiple_of(8)
        } else {
            entry_size
        };
        // Unlike a walk by key, a batched read does not start over when an entry is deleted under it.
        let mut room = (BATCH_BYTES / (key_size + entry_size))
            .clamp(1, self.handle.max_entries().max(1) as usize);
        let (mut cursor, mut keys, mut values) = (sys::Cursor::START, Vec::new(), Vec::new());
        loop {
            keys.resize(room * key_size, 0);
            values.resize(room * entry_size, 0);
            match sys::read_batch(&self.handle, &mut cursor, &mut keys, &mut values) {
                Ok((count, is_last)) => {
                    let entries = keys.chunks(key_size).zip(values.chunks(entry_size));
                    for (key, entry) in entries.take(count) {
                        visit(
                            key,
                            &mut entry
                                .chunks(stride)
                                .map(|value| &value[..self.codec.value.size as usize]),
                        )?;
                    }
                    if is_last {
                        return Ok(());
                    }
                }
                // One bucket of a hash holds more than that.
                Err(error) if error.raw_os_error() == Some(libc::ENOSPC) => room *= 2,
                Err(error) if error.raw_os_error() == Some(NO_BATCHES) => break,
                Err(error) => return Err(error),
            }
        }
        for key in self.handle.keys() {
            if let Some(values) = self.lookup(&key)? {
                visit(&key, &mut values.iter().map(Vec::as_slice))?;
            }
        }
        Ok(())
    }

    /// Writes one JSON array, or else `KEY: VALUE` lines.
    pub fn dump(&self, json: bool, output: &mut impl Write) -> io::Result<()> {
        let per_cpu = self.handle.map_type().is_percpu();
        let (mut text, mut first) = (String::new(), true);
        self.for_each(|key, values| {
            text.clear();
            if json {
                text += if first { "[\n{\"key\":" } else { ",\n{\"key\":" };
            }
            first = false;
            self.codec.object.decode(self.codec.key, key, &mut text);
            text += match (json, per_cpu) {
                (true, true) => ",\"values\":",
                (true, false) => ",\"value\":",
                (false, _) => ": ",
            };
            self.decode_values(values, &mut text);
            text += if json { "}" } else { "\n" };
            output.write_all(text.as_bytes())
        })?;
        if json {
            output.write_all(if first { b"[]\n" } else { b"\n]\n" })?;
        }
        output.flush()
    }

    /// Copies every entry of `old`. Where the layouts differ, fields go by name.
    pub fn copy_from(&self, old: &TypedMap<'_>) -> io::Result<()> {
        let per_cpu = self.handle.map_type().is_percpu();
        if per_cpu != old.handle.map_type().is_percpu() {
            return Err(io::Error::other("only one of the two has a value for each CPU"));
        }
        let key = Conversion::new(
            (old.codec.object, old.codec.key),
            (self.codec.object, self.codec.key),
        )?;
        let value = Conversion::new(
            (old.codec.object, old.codec.value),
            (self.codec.object, self.codec.value),
        )?;
        let is_array = self.is_array();
        old.for_each(|old_key, values| {
            let values: Vec<_> = values.collect();
            // An array that shrinks may drop the slots that were never used.
            if is_array && values.iter().copied().flatten().all(|byte| *byte == 0) {
                return Ok(());
            }
            let key = key.apply(old_key)?;
            let values =
                values.iter().map(|old| value.apply(old)).collect::<io::Result<Vec<_>>>()?;
            // Two keys that lose a field may become one.
            let flags = if is_array { MapFlags::ANY } else { MapFlags::NO_EXIST };
            match per_cpu {
                true => self.handle.update_percpu(&key, &values, flags),
                false => self.handle.update(&key, &values[0], flags),
            }
            .map_err(|error| io::Error::other(format!("an entry does not fit: {error}")))
        })
    }
}

struct Conversion<'a> {
    from: (&'a Object, Shape),
    to: (&'a Object, Shape),
    /// A value of the new type, which shows its fields; none if the bytes can stay as they are.
    pattern: Option<Value>,
}

impl<'a> Conversion<'a> {
    fn new(from: (&'a Object, Shape), to: (&'a Object, Shape)) -> io::Result<Self> {
        let same = to.0.layout_changes("", to.1, from.0, from.1).is_empty();
        let pattern = (!same).then(|| decode(to, &vec![0; to.1.size as usize])).transpose()?;
        Ok(Self { from, to, pattern })
    }

    fn apply(&self, bytes: &[u8]) -> io::Result<Vec<u8>> {
        let Some(pattern) = &self.pattern else {
            return Ok(bytes.to_vec());
        };
        let mut value = decode(self.from, bytes)?;
        drop_removed_fields(&mut value, pattern);
        self.to.0.encode(self.to.1, &value).map_err(io::Error::other)
    }
}

fn decode((object, shape): (&Object, Shape), bytes: &[u8]) -> io::Result<Value> {
    let mut json = String::new();
    object.decode(shape, bytes, &mut json);
    Ok(serde_json::from_str(&json)?)
}

fn drop_removed_fields(value: &mut Value, pattern: &Value) {
    match (value, pattern) {
        // Raw bytes have no fields to go by.
        (Value::Object(fields), _) if fields.contains_key("hex") && fields.len() == 1 => {}
        (Value::Object(fields), Value::Object(known)) => fields.retain(|name, field| {
            known.get(name).inspect(|pattern| drop_removed_fields(field, pattern)).is_some()
        }),
        (Value::Array(items), Value::Array(known)) => {
            items.iter_mut().zip(known).for_each(|(item, known)| drop_removed_fields(item, known));
        }
        _ => {}
    }
}

/// The one value of a `.data` or `.bss` map.
pub struct DataSection(MapHandle);

impl DataSection {
    const KEY: [u8; 4] = [0; 4];

    pub fn open(id: u32) -> io::Result<Self> {
        MapHandle::from_map_id(id).map(Self).map_err(io::Error::other)
    }

    pub fn read(&self) -> io::Result<Vec<u8>> {
        let value = self.0.lookup(&Self::KEY, MapFlags::ANY).map_err(io::Error::other)?;
        value.ok_or(io::ErrorKind::NotFound.into())
    }

    pub fn replace(&self, contents: &[u8]) -> io::Result<()> {
        self.0.update(&Self::KEY, contents, MapFlags::ANY).map_err(io::Error::other)
    }

    /// Changes one variable of a section that is in use.
    pub fn write(&self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        sys::write_in_place(&self.0, self.0.value_size() as usize, offset, bytes).or_else(|_| {
            // The kernel does not map a section that holds a lock or a timer.
            let mut contents = self.read()?;
            contents[offset..offset + bytes.len()].copy_from_slice(bytes);
            self.replace(&contents)
        })
    }
}
