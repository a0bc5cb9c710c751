//! A version's declared entries.

use bpfapp_api::{Entries, Fault};

use super::Version;
use crate::{
    maps::{Declared, Edit, RawMap},
    pins,
    store::Store,
};

/// The edits that a new version makes to the maps that it takes over.
#[derive(Default)]
pub struct EntryEdits(Vec<(Edit, Blame)>);

/// Turns an error into a fault that names the map and where its entries are declared.
struct Blame(bpfapp_api::Origin, String);

impl Blame {
    fn of(&self, error: std::io::Error) -> Fault {
        let fault = self.0.fault(format!("cannot write the entries of map {}: {error}", self.1));
        fault.transient_if(pins::is_shortage(&error))
    }
}

impl EntryEdits {
    /// Additions come first, so that the old version never lacks an entry that both declare, and the
    /// new one has all of its own before it is attached.
    ///
    /// With `has_users`, a map may be in use even though `old` lacks it. With `must_fit`, a full map
    /// is pruned first after all.
    pub fn add(
        &mut self,
        staged: &Version,
        old: Option<&Version>,
        has_users: bool,
        must_fit: bool,
        store: &Store,
    ) -> Result<(), Fault> {
        for (name, map) in &staged.maps {
            let old = old.filter(|old| old.maps.get(name).is_some_and(|old| old.id == map.id));
            if old.is_none() && !has_users {
                continue;
            }
            let (before, now) = (old.and_then(|old| old.entries_of(name)), staged.entries_of(name));
            let Some(origin) = now.or(before).map(|entries| entries.origin.clone()) else {
                continue;
            };
            if before.map(|entries| entries.digest) == now.map(|entries| entries.digest) {
                continue;
            }
            let blame = Blame(origin, name.clone());
            let load = |entries: Option<&Entries>| {
                entries.map(|entries| store.declared(entries)).transpose()
            };
            let before = load(before.filter(|entries| store.has_object(entries.digest)))?;
            let mut edit = Edit::new(
                RawMap::open(map.id).map_err(|error| blame.of(error).transient())?,
                before,
                load(now)?,
            );
            let added = match edit.add() {
                Err(_) if must_fit => edit.prune().and_then(|()| edit.add()),
                added => added,
            };
            let added = added.map_err(|error| blame.of(error));
            self.0.push((edit, blame));
            added?;
        }
        Ok(())
    }

    pub fn prune(&mut self) -> Result<(), Fault> {
        self.0
            .iter_mut()
            .try_for_each(|(edit, blame)| edit.prune().map_err(|error| blame.of(error)))
    }

    pub fn append(&mut self, later: Self) {
        self.0.splice(..0, later.0);
    }

    /// What a shortage keeps from being taken back is left for the next call.
    pub fn undo(&mut self) -> Result<(), Fault> {
        let mut outcome = Ok(());
        self.0.retain_mut(|(edit, blame)| {
            let Err(error) = edit.undo() else { return false };
            outcome = Err(blame.of(error).transient());
            true
        });
        outcome
    }
}

impl Version {
    pub fn entries_of(&self, map: &str) -> Option<&Entries> {
        self.application().maps.get(map)?.entries.as_ref()
    }

    /// Gives the maps that it has in common with `other` its own declared entries, and takes out the other's.
    pub fn write_changed_entries(&self, other: &Self, store: &Store) -> Result<(), Fault> {
        let mut edits = EntryEdits::default();
        edits.add(self, Some(other), false, true, store).and_then(|()| edits.prune())
    }

    /// Does `write` to one map with its declared entries, if it has any.
    pub(super) fn with_entries(
        &self,
        name: &str,
        store: &Store,
        write: fn(&Declared, &RawMap) -> std::io::Result<()>,
    ) -> Result<(), Fault> {
        let (Some(entries), Some(map)) = (self.entries_of(name), self.maps.get(name)) else {
            return Ok(());
        };
        let declared = store.declared(entries)?;
        RawMap::open(map.id)
            .and_then(|map| write(&declared, &map))
            .map_err(|error| Blame(entries.origin.clone(), name.into()).of(error))
    }

    /// Puts back the declared entries that something else has deleted.
    pub fn restore_entries(&self, store: &Store) -> Result<(), Fault> {
        self.maps
            .keys()
            .try_for_each(|name| self.with_entries(name, store, Declared::restore_missing))
    }
}
