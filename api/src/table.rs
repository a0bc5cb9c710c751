//! A map's declared entries, from the drop-in and from a file of one entry a line.

use std::{fmt::Write, path::Path};

use bpfapp_object::{Map, Object, map_type_name};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Digest, EntryCodec, Fault, Origin,
    file::{self, Guard, MAX_ENTRIES_BYTES},
    parse_value,
    tree::{Field, Fields},
};

pub(crate) const ENTRY_KEYS: &[&str] = &["key", "value"];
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

/// Describes a [`Table`], which is too large to keep in a record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entries {
    pub origin: Origin,
    pub digest: Digest,
    pub key_size: usize,
    pub value_size: usize,
    /// How many values an entry has: 1, or one for each CPU.
    pub values: usize,
    /// Some come from a file, which changes with no edit of the drop-in.
    pub has_file: bool,
}

/// Each entry's key and values end to end, sorted by key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Table(pub Vec<u8>);

impl Entries {
    /// The keys and values of `table`.
    pub fn rows<'a>(
        &self,
        table: &'a Table,
    ) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        let key_size = self.key_size;
        table
            .0
            .chunks_exact(key_size + self.value_size * self.values)
            .map(move |row| row.split_at(key_size))
    }

    /// The name under which a rolled-back drop-in finds [`Self::to_text`].
    pub fn file_name(&self) -> String {
        format!("{}.entries", self.digest.short())
    }

    /// An entries file that gives `table` again.
    pub fn to_text(&self, table: &Table) -> String {
        let raw = |bytes: &[u8]| format!("{{\"hex\":\"{}\"}}", hex::encode(bytes));
        let mut text = String::from("# The entries that were declared before.\n");
        for (key, values) in self.rows(table) {
            let values: Vec<_> = values.chunks(self.value_size).map(raw).collect();
            let _ = match &values[..] {
                [value] => writeln!(text, "{} {value}", raw(key)),
                _ => writeln!(text, "{} [{}]", raw(key), values.join(",")),
            };
        }
        text
    }
}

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
    builder.finish(origin, room, file.is_some()).map(Some)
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
    files: Vec<std::sync::Arc<Path>>,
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
        let text = file::text(&path, bytes)?;
        let text = text.trim_start_matches('\u{feff}');
        // More likely a download that failed than a wish to empty the map.
        if text.trim().is_empty() {
            return Err(Fault::in_file(
                &path,
                "the file is empty\n  to declare no entries, leave a # comment in it",
            ));
        }
        let has_line = |bracket| text.lines().any(|line| line.trim() == bracket);
        if text.contains('[') && has_line("[") && !has_line("]") {
            return Err(Fault::in_file(
                &path,
                "its list has no closing ], so it may have been cut off",
            ));
        }
        let mut origin = Origin { file: path.into(), line: 0 };
        for line in text.lines().map(str::trim) {
            origin.line += 1;
            if line.contains('\r') {
                return Err(origin.fault("its lines end in CR alone\n  save it with LF or CRLF"));
            }
            // The brackets are those of a dump in JSON.
            if matches!(line, "" | "[" | "]" | "[]") || line.starts_with('#') {
                continue;
            }
            match split_line(line).map_err(|cause| origin.fault(cause))? {
                (Value::Object(mut entry), None)
                    if entry.contains_key("key") && entry.len() == 2 =>
                {
                    let value = entry.remove("value").or_else(|| entry.remove("values"));
                    let value = value
                        .ok_or_else(|| origin.fault("beside \"key\", an entry has \"value\""))?;
                    self.add(&origin, &entry["key"], Some(&value))?;
                }
                (_, Some(value @ Value::String(_)))
                    if self.default.is_some()
                        && is_address(&value)
                        && self.codec.key(&value).is_ok() =>
                {
                    return Err(origin.fault(format!(
                        "{value} could be a second key or a value\n  put one key on each line, or remove default_value"
                    )));
                }
                (key, value) => self.add(&origin, &key, value.as_ref())?,
            }
        }
        Ok(())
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
        if self.files.last().is_none_or(|last| !std::sync::Arc::ptr_eq(last, &origin.file)) {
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
        has_file: bool,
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
            has_file,
        };
        Ok((entries, Table(table)))
    }
}

fn is_address(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.parse::<std::net::IpAddr>().is_ok())
}

/// `KEY`, or `KEY VALUE` with or without `=`, `:` or `,` between, and perhaps a comment.
fn split_line(line: &str) -> Result<(Value, Option<Value>), String> {
    let (key, rest) = split_term(line);
    // An IPv6 address may end in two colons.
    let key = key
        .strip_suffix(':')
        .filter(|bare| !bare.ends_with(':') || bare.ends_with("::"))
        .unwrap_or(key);
    let rest = rest.trim_start();
    let needs_value = rest.starts_with('=');
    let rest =
        rest.strip_prefix(['=', ',']).or(rest.strip_prefix(": ")).unwrap_or(rest).trim_start();
    let (value, rest) = split_term(rest);
    if needs_value && value.is_empty() {
        return Err("no value follows the =".into());
    }
    match rest.trim_start().trim_start_matches(',').trim_start() {
        rest if rest.is_empty() || rest.starts_with('#') => Ok((parse_value(key), (!value.is_empty()).then(|| parse_value(value)))),
        _ => Err("a line holds one key and one value\n  put text that has spaces in quotes, and a comment after #".into()),
    }
}

/// Splits at the first space, `=`, `,` or `#` outside quotes and brackets.
fn split_term(text: &str) -> (&str, &str) {
    let (mut depth, mut quote, mut escaped) = (0_usize, None, false);
    let is_end = |character: char| {
        match (quote, character) {
            (Some('"'), _) if escaped => escaped = false,
            (Some('"'), '\\') => escaped = true,
            (Some(open), _) if open == character => quote = None,
            (Some(_), _) => {}
            (None, '"' | '\'') => quote = Some(character),
            (None, '{' | '[') => depth += 1,
            (None, '}' | ']') => depth = depth.saturating_sub(1),
            (None, _) => {
                return depth == 0 && (character.is_whitespace() || "=,#".contains(character));
            }
        }
        false
    };
    text.split_at(text.find(is_end).unwrap_or(text.len()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::split_line;

    #[test]
    fn a_line_may_be_typed_in_many_ways() {
        for line in [
            "10.0.0.0/8 1",
            "10.0.0.0/8\t1 # why",
            "10.0.0.0/8=1",
            "10.0.0.0/8, 1,",
            "\"10.0.0.0/8\": 1",
            "10.0.0.0/8: 0x1",
        ] {
            assert_eq!(split_line(line), Ok((json!("10.0.0.0/8"), Some(json!(1)))), "{line}");
        }
        assert_eq!(split_line("2001:db8:: ::1"), Ok((json!("2001:db8::"), Some(json!("::1")))));
        assert_eq!(split_line("2001:db8::: 1"), Ok((json!("2001:db8::"), Some(json!(1)))));
        assert_eq!(split_line("53#dns"), Ok((json!(53), None)));
        assert_eq!(
            split_line("{ a = 'x }#' } = [1, 2]"),
            Ok((json!({ "a": "x }#" }), Some(json!([1, 2]))))
        );
        assert!(split_line("10.0.0.1 1 the office").is_err());
    }
}
