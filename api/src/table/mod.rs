//! A map's declared entries, as sorted bytes.

mod build;
mod lines;

use std::fmt::Write;

pub use build::read;
use serde::{Deserialize, Serialize};

use crate::{Digest, Origin};

pub(crate) const ENTRY_KEYS: &[&str] = &["key", "value"];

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
    /// With a file, stands for what the drop-in itself says of the entries.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub declaration: Option<Digest>,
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
