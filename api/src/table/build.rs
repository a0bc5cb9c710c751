//! Checking, merging and sorting the entries that a drop-in and its entries file declare.

use std::{path::Path, sync::Arc};

use bpfapp_object::{Map, Object, map_type_name};
use serde_json::{Value, json};

use super::{
    ENTRY_KEYS, Entries, Table,
    lines::{self, Line},
};
use crate::{
    Digest, EntryCodec, Fault, Origin,
    file::{self, Guard, MAX_ENTRIES_BYTES},
    tree::{Field, Fields},
};

/// The types of map whose entries are plain data under a key.
const TYPES: &[&str] = &[
    "hash",
    "array",
    "percpu_hash",
    "percpu_array",
    "lru_hash",
    "lru_percpu_hash",
    "lpm_trie",
    "devmap",
    "devmap_hash",
    "cpumap",
];

pub fn read(
    fields: Fields<'_>,
    object: &Object,
    map: &Map,
    room: u32,
    guard: Guard,
) -> Result<Option<(Entries, Table)>, Fault> {
    let (inline, file) = (fields.get("entries"), fields.get("entries_file"));
    let Some(origin) = inline.or(file).map(|field| &field.node.origin) else { return Ok(None) };
    let kind = map_type_name(map.map_type);
    if !TYPES.contains(&kind) || map.key.size == 0 || map.value.size == 0 {
        return Err(
            origin.fault(format!("{} is a {kind}, which takes no declared entries", map.name))
        );
    }
    let codec =
        EntryCodec { object, key: map.key, value: map.value, per_cpu: kind.contains("percpu") };
    let default = fields.read("default_value", |field| {
        codec.value(&field.node.to_json()).map_err(|cause| field.node.origin.fault(cause))
    })?;
    let is_indexed = matches!(kind, "array" | "percpu_array" | "devmap" | "cpumap");
    let mut builder = Builder {
        codec,
        default,
        name: &map.name,
        slots: is_indexed.then_some(room),
        bytes: Vec::new(),
        rows: Vec::new(),
        files: Vec::new(),
    };
    if let Some(field) = file {
        builder.add_file(field, guard)?;
    }
    if let Some(field) = inline {
        field.each(|entry| builder.add_inline(entry))?;
    }
    let declaration = |file: Field<'_, '_>| {
        let text = |key| fields.get(key).map(|field| field.node.to_toml());
        let parts = json!([file.path()?.to_string_lossy(), text("entries"), text("default_value")]);
        Ok::<_, Fault>(Digest::of(parts.to_string().as_bytes()))
    };
    builder.finish(origin, room, file.map(declaration).transpose()?).map(Some)
}

struct Builder<'a> {
    codec: EntryCodec<'a>,
    default: Option<Vec<u8>>,
    name: &'a str,
    /// How many there are, if the key is an index.
    slots: Option<u32>,
    bytes: Vec<u8>,
    rows: Vec<Row>,
    /// The files that rows came from, in the order in which they override each other.
    files: Vec<Arc<Path>>,
}

#[derive(Clone, Copy)]
struct Row {
    start: u32,
    length: u32,
    file: u32,
    line: u32,
}

impl Builder<'_> {
    fn add_inline(&mut self, entry: Field<'_, '_>) -> Result<(), Fault> {
        let origin = &entry.node.origin;
        let fields = entry.node.fields("an entry", ENTRY_KEYS)?;
        let key = fields
            .get("key")
            .ok_or_else(|| origin.fault("this entry has no key\n  write { key = …, value = … }"))?;
        self.add(
            origin,
            &key.node.to_json(),
            fields.get("value").map(|value| value.node.to_json()).as_ref(),
        )
    }

    fn add_file(&mut self, field: Field<'_, '_>, guard: Guard) -> Result<(), Fault> {
        let path = field.path()?;
        let bytes = file::read(&path, MAX_ENTRIES_BYTES, guard).map_err(|error| {
            let fault = field.node.origin.fault(format!("cannot read {}: {error}", path.display()));
            fault.transient_if(file::is_transient(&error))
        })?;
        lines::for_each(&path, &file::text(&path, bytes)?, |origin, line| {
            match line {
            Line::Terms(_, Some(value))
                if self.default.is_some() && is_address(&value) && self.codec.key(&value).is_ok() =>
            {
                Err(origin.fault(format!(
                    "{value} could be a second key or a value\n  put one key on each line, or remove default_value"
                )))
            }
            Line::Terms(key, value) => self.add(origin, &key, value.as_ref()),
            Line::Dumped(key, value) => self.add(origin, &key, Some(&value)),
        }
        })
    }

    fn add(&mut self, origin: &Origin, key: &Value, value: Option<&Value>) -> Result<(), Fault> {
        let fault = |cause: String| origin.fault(format!("map {}: {cause}", self.name));
        let key = self.codec.key(key).map_err(fault)?;
        if let (Some(slots), Some(index)) =
            (self.slots, key.first_chunk().copied().map(u32::from_ne_bytes))
            && index >= slots
        {
            return Err(fault(format!(
                "it has no slot {index}, only {slots} from 0\n  raise max_entries"
            )));
        }
        let value = value.map(|value| self.codec.value(value)).transpose().map_err(fault)?;
        let value = value.as_ref().or(self.default.as_ref()).ok_or_else(|| {
            fault("this entry has no value\n  give one, or set default_value for the map".into())
        })?;
        let (start, length) = (self.bytes.len(), key.len() + value.len());
        file::check_size((start + length) as u64, MAX_ENTRIES_BYTES)
            .map_err(|error| fault(error.to_string()))?;
        self.bytes.extend(key.iter().chain(value));
        if self.files.last().is_none_or(|last| !Arc::ptr_eq(last, &origin.file)) {
            self.files.push(origin.file.clone());
        }
        let (file, line) = (self.files.len() as u32 - 1, origin.line as u32);
        self.rows.push(Row { start: start as u32, length: length as u32, file, line });
        Ok(())
    }

    fn finish(
        mut self,
        origin: &Origin,
        room: u32,
        declaration: Option<Digest>,
    ) -> Result<(Entries, Table), Fault> {
        let (key_size, value_size) = (self.codec.key.size as usize, self.codec.value.size as usize);
        let parts =
            |row: &Row| self.bytes[row.start as usize..][..row.length as usize].split_at(key_size);
        let fault = |row: &Row, cause: String| {
            let origin =
                Origin { file: self.files[row.file as usize].clone(), line: row.line as usize };
            origin.fault(format!("map {}: {cause}", self.name))
        };
        let width =
            self.rows.iter().map(|row| row.length as usize - key_size).max().unwrap_or(value_size);
        file::check_size((self.rows.len() * (key_size + width)) as u64, MAX_ENTRIES_BYTES)
            .map_err(|error| origin.fault(error))?;
        self.rows.sort_by(|a, b| parts(a).0.cmp(parts(b).0));

        let (mut table, mut count) = (Vec::with_capacity(self.bytes.len()), 0);
        for same_key in self.rows.chunk_by(|a, b| parts(a).0 == parts(b).0) {
            if let Some([first, second]) =
                same_key.array_windows().find(|[a, b]| a.file == b.file && parts(a) != parts(b))
            {
                return Err(fault(
                    second,
                    format!(
                        "line {} gives this key another value\n  keep one of the two",
                        first.line
                    ),
                ));
            }
            let last = &same_key[same_key.len() - 1];
            let (key, values) = parts(last);
            if values.len() != value_size && values.len() != width {
                return Err(fault(
                    last,
                    "its lists of values differ in length\n  give one value for each CPU".into(),
                ));
            }
            table.extend(key);
            (0..width / values.len()).for_each(|_| table.extend(values));
            count += 1;
        }
        if count > room && self.slots.is_none() {
            return Err(origin.fault(format!(
                "map {} has room for {room} entries, and {count} are declared\n  raise max_entries",
                self.name
            )));
        }
        let entries = Entries {
            origin: origin.clone(),
            digest: Digest::of(&table),
            key_size,
            value_size,
            values: width / value_size,
            has_file: declaration.is_some(),
            declaration,
        };
        Ok((entries, Table(table)))
    }
}

fn is_address(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.parse::<std::net::IpAddr>().is_ok())
}
