//! TOML in which every value remembers its file and line, through any merge.

mod field;
mod write;

use std::{collections::BTreeMap, fmt::Display, ops::Range, path::Path, sync::Arc};

pub use field::{Field, Fields};
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};
pub use write::{inline_toml, quote, quote_key};

use crate::{Fault, Origin};

#[derive(Clone, Debug)]
pub struct Node {
    pub origin: Origin,
    /// The value's bytes in its file.
    pub span: Range<usize>,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub enum Value {
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text(String),
    List(Vec<Node>),
    Table(Table),
}

pub type Table = BTreeMap<String, Node>;

impl Node {
    pub fn parse(file: &Path, text: &str) -> Result<Self, Fault> {
        let line_starts = text.match_indices('\n').map(|(at, _)| at + 1).collect();
        let source = Source { file: file.into(), line_starts };
        let table = DeTable::parse(text).map_err(|error| {
            let origin = source.origin(error.span().map_or(0, |span| span.start));
            let line = text.lines().nth(origin.line - 1).unwrap_or_default().trim();
            let line: String = line.chars().take(100).flat_map(printable).collect();
            origin.fault(format!("invalid TOML: {}\n  in: {line}", error.message()))
        })?;
        let value = source.table(table.into_inner())?;
        Ok(Self { origin: Origin { file: source.file, line: 0 }, span: 0..text.len(), value })
    }

    pub fn parse_value(text: &str) -> Option<Self> {
        let source = Source { file: Path::new("").into(), line_starts: Vec::new() };
        source.node(0, DeValue::parse(text).ok()?).ok()
    }

    pub fn table_mut(&mut self) -> Option<&mut Table> {
        match &mut self.value {
            Value::Table(table) => Some(table),
            _ => None,
        }
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        self.table_mut()?.get_mut(key)
    }

    /// The items of a list; a lone value is a list of one.
    pub fn items_mut(&mut self) -> &mut [Self] {
        match self.value {
            Value::List(ref mut items) => items,
            _ => std::slice::from_mut(self),
        }
    }

    pub fn fields_mut<'a>(&'a mut self, keys: &'a [&str]) -> impl Iterator<Item = &'a mut Self> {
        self.table_mut()
            .into_iter()
            .flatten()
            .filter(|(key, _)| keys.contains(&key.as_str()))
            .map(|(_, node)| node)
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        match &self.value {
            Value::Table(table) => table.get(key),
            _ => None,
        }
    }

    pub fn to_json(&self) -> serde_json::Value {
        match &self.value {
            Value::Bool(value) => (*value).into(),
            Value::Integer(value) => serde_json::Number::from_i128(*value)
                .map_or_else(|| value.to_string().into(), Into::into),
            Value::Float(value) => serde_json::Number::from_f64(*value)
                .map_or_else(|| value.to_string().into(), Into::into),
            Value::Text(value) => value.as_str().into(),
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Table(table) => {
                table.iter().map(|(key, node)| (key.as_str(), node.to_json())).collect()
            }
        }
    }
}

fn printable(character: char) -> Vec<char> {
    if character.is_control() || (character.is_whitespace() && character != ' ') {
        character.escape_default().collect()
    } else {
        vec![character]
    }
}

struct Source {
    file: Arc<Path>,
    line_starts: Vec<usize>,
}

impl Source {
    fn origin(&self, offset: usize) -> Origin {
        let line = self.line_starts.partition_point(|start| *start <= offset) + 1;
        Origin { file: self.file.clone(), line }
    }

    fn table(&self, table: DeTable<'_>) -> Result<Value, Fault> {
        let entries = table.into_iter().map(|(key, value)| {
            let node = self.node(key.span().start, value)?;
            Ok((key.into_inner().into_owned(), node))
        });
        entries.collect::<Result<_, _>>().map(Value::Table)
    }

    // The parser's own nesting limit bounds this recursion.
    fn node(&self, offset: usize, value: Spanned<DeValue<'_>>) -> Result<Node, Fault> {
        let (origin, span) = (self.origin(offset), value.span());
        let bad_number = |error: &dyn Display| {
            origin.fault(format!("cannot read this number: {error}\n  write it as a string"))
        };
        let value = match value.into_inner() {
            DeValue::Boolean(value) => Value::Bool(value),
            DeValue::Integer(value) => Value::Integer(
                i128::from_str_radix(value.as_str(), value.radix()).map_err(|e| bad_number(&e))?,
            ),
            DeValue::Float(value) => {
                Value::Float(value.as_str().parse().map_err(|e| bad_number(&e))?)
            }
            DeValue::String(value) => Value::Text(value.into_owned()),
            DeValue::Datetime(_) => {
                return Err(origin.fault("no key takes a date or a time\n  put text in quotes"));
            }
            DeValue::Array(items) => Value::List(
                (items.into_iter().map(|item| self.node(item.span().start, item)))
                    .collect::<Result<_, _>>()?,
            ),
            DeValue::Table(table) => self.table(table)?,
        };
        Ok(Node { origin, span, value })
    }
}
