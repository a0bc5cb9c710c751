//! TOML in which every value remembers its file and line, through any merge.

use std::{collections::BTreeMap, fmt::Display, ops::Range, path::Path, sync::Arc};

use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use crate::{Fault, Origin, fault::choices};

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

    /// This node as a table in which only `known` keys may stand.
    pub fn fields(&self, what: impl Display, known: &[&str]) -> Result<Fields<'_>, Fault> {
        let table = self.field(&what.to_string()).table()?;
        match table.iter().find(|(key, _)| !known.contains(&key.as_str())) {
            None => Ok(Fields { table }),
            Some((key, node)) => Err(node.origin.fault(format!(
                "unknown key {key:?} in {what}\n  the keys are: {}",
                choices(known)
            ))),
        }
    }

    /// Names this node for the errors of reading it.
    pub fn field<'node, 'key>(&'node self, key: &'key str) -> Field<'node, 'key> {
        Field { key, node: self }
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

/// A table whose keys are all known.
#[derive(Clone, Copy)]
pub struct Fields<'node> {
    table: &'node Table,
}

impl<'node> Fields<'node> {
    pub fn get<'key>(self, key: &'key str) -> Option<Field<'node, 'key>> {
        self.table.get(key).map(|node| node.field(key))
    }

    /// Reads `key` with `read` if it is there.
    pub fn read<'key, T>(
        self,
        key: &'key str,
        read: impl FnOnce(Field<'node, 'key>) -> Result<T, Fault>,
    ) -> Result<Option<T>, Fault> {
        self.get(key).map(read).transpose()
    }
}

/// A value and the key that it stands under.
#[derive(Clone, Copy)]
pub struct Field<'node, 'key> {
    key: &'key str,
    pub node: &'node Node,
}

impl<'node> Field<'node, '_> {
    pub fn expected(self, wanted: impl Display) -> Fault {
        let found: String = self.node.to_toml().chars().take(60).collect();
        self.node.origin.fault(format!("{} must be {wanted}, not {found}", self.key))
    }

    pub fn boolean(self) -> Result<bool, Fault> {
        match self.node.value {
            Value::Bool(value) => Ok(value),
            _ => Err(self.expected("true or false")),
        }
    }

    pub fn integer<T>(self, least: T, most: T) -> Result<T, Fault>
    where
        T: TryFrom<i128> + PartialOrd + Display,
    {
        let value = match self.node.value {
            Value::Integer(value) => T::try_from(value).ok(),
            _ => None,
        };
        value
            .filter(|value| *value >= least && *value <= most)
            .ok_or_else(|| self.expected(format_args!("a whole number from {least} to {most}")))
    }

    pub fn text(self) -> Result<&'node str, Fault> {
        match &self.node.value {
            // Neither a system call nor D-Bus can carry a NUL.
            Value::Text(text) if text.contains('\0') => Err(self.expected("text with no NUL")),
            Value::Text(text) => Ok(text),
            _ => Err(self.expected("text in quotes")),
        }
    }

    pub fn path(self) -> Result<std::path::PathBuf, Fault> {
        Ok(self.node.origin.resolve(self.text()?))
    }

    /// One of the named values, in any letter case.
    pub fn choice<T: Copy>(self, options: &[(&str, T)]) -> Result<T, Fault> {
        let text = self.text().unwrap_or_default();
        let found = options.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        found.map(|(_, value)| *value).ok_or_else(|| {
            let names = options.iter().map(|(name, _)| quote(name));
            self.expected(format_args!("one of {}", choices(names)))
        })
    }

    /// The items of a list; a lone value is a list of one.
    pub fn each<T>(self, read: impl FnMut(Self) -> Result<T, Fault>) -> Result<Vec<T>, Fault> {
        let items = match &self.node.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(self.node),
        };
        items.iter().map(|node| node.field(self.key)).map(read).collect()
    }

    pub fn table(self) -> Result<&'node Table, Fault> {
        match &self.node.value {
            Value::Table(table) => Ok(table),
            _ => Err(self.expected("a table")),
        }
    }
}
