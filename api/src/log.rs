//! `log` under `[maps.NAME]`: a buffer whose records go to the journal.

use bpfapp_object::{Map, Object, Shape, map_type_name};
use serde::{Deserialize, Serialize};

use crate::{
    Fault,
    tree::{Field, Value},
};

/// The ring buffer that aya-log writes.
pub const AYA_LOGS: &str = "AYA_LOGS";
/// Well under the 10,000 in 30 s at which journald silences a whole service.
const DEFAULT_RATE: u32 = 100;
pub(crate) const MAX_RATE: u32 = 1_000_000;
pub(crate) const KEYS: &[&str] = &["type", "rate", "force"];
const MAX_RECORD_SIZE: u32 = 64 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Log {
    pub enable: bool,
    /// The name of the records' type.
    pub record: Option<String>,
    /// Records a second.
    pub rate: u32,
    /// Read even if another process does.
    pub force: bool,
}

impl Default for Log {
    fn default() -> Self {
        Self { enable: true, record: None, rate: DEFAULT_RATE, force: false }
    }
}

impl Log {
    pub(crate) fn read(field: Field<'_, '_>, object: &Object, map: &Map) -> Result<Self, Fault> {
        require_buffer(map).map_err(|cause| field.node.origin.fault(cause))?;
        let record = |field: Field<'_, '_>| {
            let name = field.text()?;
            record_shape(object, name).map_err(|cause| field.node.origin.fault(cause))?;
            Ok(name.to_owned())
        };
        if let Ok(enable) = field.boolean() {
            return Ok(Self { enable, ..Self::default() });
        }
        if field.text().is_ok() {
            return Ok(Self { record: Some(record(field)?), ..Self::default() });
        }
        if !matches!(field.node.value, Value::Table(_)) {
            return Err(field.expected("true, false, a type's name, or { type, rate, force }"));
        }
        let fields = field.node.fields("log", KEYS)?;
        Ok(Self {
            enable: true,
            record: fields.read("type", record)?,
            rate: fields.read("rate", |rate| rate.integer(1, MAX_RATE))?.unwrap_or(DEFAULT_RATE),
            force: fields.read("force", Field::boolean)?.unwrap_or(false),
        })
    }
}

pub fn require_buffer(map: &Map) -> Result<(), String> {
    match map_type_name(map.map_type) {
        "ringbuf" | "perf_event_array" => Ok(()),
        kind => Err(format!("map {} is of type {kind}, not a ring or perf buffer", map.name)),
    }
}

/// The type that records are to be read as.
pub fn record_shape(object: &Object, name: &str) -> Result<Shape, String> {
    match object.shape_named(name.strip_prefix("struct ").unwrap_or(name)) {
        Some(shape) if shape.size <= MAX_RECORD_SIZE => Ok(shape),
        Some(_) => Err(format!("type {name:?} is larger than {MAX_RECORD_SIZE} bytes")),
        None => Err(format!(
            "the object has no type {name:?}\n  the compiler keeps a type only if a global or a \
             map uses it: add `const struct NAME *unused;`"
        )),
    }
}
