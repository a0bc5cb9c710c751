//! Reading a node as the type that its key takes.

use std::fmt::Display;

use super::{Node, Table, Value, quote};
use crate::{Fault, fault::choices};

impl Node {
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
