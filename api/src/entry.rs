//! The keys and values of a map, from what people write.

use bpfapp_object::{Object, Shape};
use serde_json::Value;

use crate::tree::Node;

/// A value as it is typed on a command line: JSON, or TOML, or else text with no quotes.
pub fn parse_value(text: &str) -> Value {
    let text = text.trim();
    // An address starts like a number, and most values are one or the other.
    if let Ok(number) = text.parse::<u64>() {
        return number.into();
    }
    if !text.starts_with(['{', '[', '"', '\''])
        && (text.contains([':', '/']) || text.matches('.').nth(1).is_some())
    {
        return text.into();
    }
    let toml = || Some(Node::parse_value(text)?.to_json());
    serde_json::from_str(text).ok().or_else(toml).unwrap_or_else(|| text.into())
}

/// The types of one map's entries.
#[derive(Clone, Copy)]
pub struct EntryCodec<'a> {
    pub object: &'a Object,
    pub key: Shape,
    pub value: Shape,
    pub per_cpu: bool,
}

impl EntryCodec<'_> {
    pub fn key(&self, key: &Value) -> Result<Vec<u8>, String> {
        self.object.encode(self.key, key).map_err(|error| error.within("key").to_string())
    }

    /// One value, which in a per-CPU map is for every CPU; or, from a list, one for each CPU in turn.
    pub fn value(&self, value: &Value) -> Result<Vec<u8>, String> {
        let one = |value| {
            self.object.encode(self.value, value).map_err(|error| error.within("value").to_string())
        };
        match value.as_array().filter(|each| self.per_cpu && !each.is_empty()) {
            Some(each) => {
                (each.iter().map(one).collect::<Result<Vec<_>, _>>().map(|each| each.concat()))
                    .or_else(|_| one(value))
            }
            None => one(value),
        }
    }
}
