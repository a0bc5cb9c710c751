//! Values as TOML that stays on one line, which the `toml` crate does not promise for text.

use std::path::Path;

use serde_json::Value as Json;

use super::{Node, Value};
use crate::Origin;

pub fn inline_toml(json: &Json) -> String {
    Node::from_json(json).to_toml()
}

impl Node {
    fn from_json(json: &Json) -> Self {
        let value = match json {
            Json::Bool(value) => Value::Bool(*value),
            Json::Number(number) if let Some(whole) = number.as_i128() => Value::Integer(whole),
            Json::Number(_) | Json::Null => Value::Float(json.as_f64().unwrap_or(f64::NAN)),
            Json::String(text) => Value::Text(text.clone()),
            Json::Array(items) => Value::List(items.iter().map(Self::from_json).collect()),
            Json::Object(table) => Value::Table(
                table.iter().map(|(key, it)| (key.clone(), Self::from_json(it))).collect(),
            ),
        };
        Self { origin: Origin { file: Path::new("").into(), line: 0 }, span: 0..0, value }
    }

    /// The value as inline TOML.
    pub fn to_toml(&self) -> String {
        match &self.value {
            Value::Bool(value) => value.to_string(),
            Value::Integer(value) => value.to_string(),
            Value::Float(value) => toml::Value::Float(*value).to_string(),
            Value::Text(value) => quote(value),
            Value::List(items) => {
                format!("[{}]", items.iter().map(Self::to_toml).collect::<Vec<_>>().join(", "))
            }
            Value::Table(table) if table.is_empty() => "{}".into(),
            Value::Table(table) => {
                let pair = |(key, node): (&String, &Self)| {
                    format!("{} = {}", quote_key(key), node.to_toml())
                };
                format!("{{ {} }}", table.iter().map(pair).collect::<Vec<_>>().join(", "))
            }
        }
    }
}

/// A TOML string on one line, with no control character left in it.
pub fn quote(text: &str) -> String {
    let escape = |character: char| match character {
        '"' | '\\' => format!("\\{character}"),
        _ if character.is_control() => format!("\\u{:04X}", u32::from(character)),
        _ => character.into(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

pub fn quote_key(key: &str) -> String {
    let bare = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    if !key.is_empty() && key.bytes().all(bare) { key.into() } else { quote(key) }
}
