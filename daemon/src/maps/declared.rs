//! Putting declared entries into a map that programs, and others, write too.

use std::{collections::HashSet, io};

use bpfapp_api::{Entries, Table};

use super::RawMap;
use crate::pins::is_shortage;

/// A map's declared entries, with their bytes.
pub struct Declared {
    pub entries: Entries,
    pub table: Table,
}

type Row<'a> = (&'a [u8], &'a [u8]);

impl Declared {
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.entries.rows(&self.table)
    }

    pub fn keys(&self) -> HashSet<&[u8]> {
        self.rows().map(|(key, _)| key).collect()
    }

    /// For a map that nothing uses yet.
    pub fn fill(&self, map: &RawMap) -> io::Result<()> {
        map.set_all(self.rows())
    }

    /// Puts back the entries that something else has deleted, and changes no value.
    pub fn restore_missing(&self, map: &RawMap) -> io::Result<()> {
        self.rows().try_for_each(|(key, value)| map.add_if_absent(key, value))
    }
}

/// The difference between two declarations, made to a map that is in use and taken back if need be.
pub struct Edit {
    map: RawMap,
    old: Option<Declared>,
    new: Option<Declared>,
    /// The keys that were touched, with what they held.
    undo: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

impl Edit {
    pub fn new(map: RawMap, old: Option<Declared>, new: Option<Declared>) -> Self {
        Self { map, old, new, undo: Vec::new() }
    }

    /// Writes the entries that are new or have a new value.
    pub fn add(&mut self) -> io::Result<()> {
        let changed = unmatched(rows(&self.new), rows(&self.old), |new, old| new == old);
        for (key, value) in changed {
            let before = self.map.get(key)?;
            self.map.set(key, value)?;
            self.undo.push((key.into(), before));
        }
        Ok(())
    }

    /// Deletes the entries that are no longer declared.
    pub fn prune(&mut self) -> io::Result<()> {
        for (key, _) in unmatched(rows(&self.old), rows(&self.new), |_, _| true) {
            let before = self.map.get(key)?;
            self.map.delete(key)?;
            self.undo.push((key.into(), before));
        }
        Ok(())
    }

    /// Stops at a shortage, and the next call goes on from there. Any other failure costs one entry.
    pub fn undo(&mut self) -> io::Result<()> {
        let mut outcome = Ok(());
        while let Some((key, before)) = self.undo.last() {
            let restored = match before {
                Some(value) => self.map.set(key, value),
                None => self.map.delete(key).map(drop),
            };
            if restored.as_ref().is_err_and(is_shortage) {
                return restored;
            }
            outcome = outcome.and(restored);
            self.undo.pop();
        }
        outcome
    }
}

fn rows(declared: &Option<Declared>) -> impl Iterator<Item = Row<'_>> {
    declared.iter().flat_map(Declared::rows)
}

/// The rows of `these` for which `others` has no row with the same key and a value that `matches`.
/// Both are sorted by key.
fn unmatched<'a>(
    these: impl Iterator<Item = Row<'a>>,
    others: impl Iterator<Item = Row<'a>>,
    matches: fn(&[u8], &[u8]) -> bool,
) -> impl Iterator<Item = Row<'a>> {
    let mut others = others.peekable();
    these.filter(move |(key, value)| {
        while others.next_if(|(other, _)| other < key).is_some() {}
        !others
            .peek()
            .is_some_and(|(other, other_value)| other == key && matches(value, other_value))
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::{collection::btree_map, prelude::*, test_runner::RngSeed};

    use super::*;

    type Model = BTreeMap<Vec<u8>, Vec<u8>>;

    fn model() -> impl Strategy<Value = Model> {
        btree_map(
            (0..12_u8).prop_map(|key| vec![key]),
            (0..2_u8).prop_map(|value| vec![value]),
            0..10,
        )
    }

    fn rows(model: &Model) -> impl Iterator<Item = Row<'_>> {
        model.iter().map(|(key, value)| (&key[..], &value[..]))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_difference_leads_from_old_to_new_with_no_needless_write(old in model(), new in model()) {
            let mut map = old.clone();
            for (key, value) in unmatched(rows(&new), rows(&old), |new, old| new == old) {
                prop_assert_ne!(map.insert(key.into(), value.into()), Some(value.into()));
            }
            for (key, _) in unmatched(rows(&old), rows(&new), |_, _| true) {
                prop_assert!(map.remove(key).is_some());
            }
            prop_assert_eq!(map, new);
        }
    }
}
