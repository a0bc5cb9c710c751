//! A value's members one by one, for journal fields and metric labels.

use bpfapp_object::{Object, Shape};
use serde_json::Value;

/// A member of a member is `OUTER_INNER`. A value that is no struct is one member with no name.
pub fn of(object: &Object, shape: Shape, bytes: &[u8]) -> Vec<(String, Value)> {
    let mut json = String::new();
    object.decode_for_reading(shape, bytes, &mut json);
    of_json(&json)
}

pub fn of_json(json: &str) -> Vec<(String, Value)> {
    let mut members = Vec::new();
    flatten(String::new(), serde_json::from_str(json).unwrap_or_default(), &mut members);
    members
}

fn flatten(name: String, value: Value, members: &mut Vec<(String, Value)>) {
    match value {
        Value::Object(raw) if raw.len() == 1 && raw.get("hex").is_some_and(Value::is_string) => {
            members.extend(raw.into_values().map(|hex| (name.clone(), hex)));
        }
        Value::Object(fields) => {
            for (field, value) in fields {
                let name = if name.is_empty() { field } else { format!("{name}_{field}") };
                flatten(name, value, members);
            }
        }
        value => members.push((name, value)),
    }
}

/// Text with no quotes around it, and anything else as JSON.
pub fn text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        other => other.to_string(),
    }
}

/// `name` in lower-case letters, digits and `_`.
pub fn identifier(name: &str) -> String {
    let tame = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' };
    name.chars().map(tame).collect()
}
