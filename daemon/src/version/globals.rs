//! What becomes of the values of variables from one version to the next.

use std::io;

use bpfapp_api::{Application, Fault};
use bpfapp_object::{Object, Role};

use super::{Version, plan::Old};
use crate::{maps::DataSection, store::Store};

fn is_redeclared(name: &str, old: &Application, new: &Application) -> bool {
    let value = |application: &Application| application.globals.get(name).map(|g| g.bytes.clone());
    value(old) != value(new)
}

/// Gives a new data section the values of the old variables of the same name and type.
pub fn copy_variables(
    version: &Version,
    object: &Object,
    section: &str,
    old: Old<'_>,
) -> io::Result<()> {
    let Some(old_object) = old.object else {
        return Ok(());
    };
    let new_section = DataSection::open(version.maps[section].id)?;
    let mut contents = new_section.read()?;
    for old_map in old_object.maps.iter().filter(|map| map.role == Role::Data) {
        let Some(pinned) = old.version.maps.get(&old_map.name) else {
            continue;
        };
        let old_contents = DataSection::open(pinned.id)?.read()?;
        for from in old_object.globals.iter().filter(|global| global.map == old_map.name) {
            let Some(to) = object.global(&from.name).filter(|to| to.map == section) else {
                continue;
            };
            let bytes = |offset: u32| offset as usize..offset as usize + to.shape.size as usize;
            if !is_redeclared(&to.name, old.version.application(), version.application())
                && object.layout_changes("", to.shape, old_object, from.shape).is_empty()
                && let Some(value) = old_contents.get(bytes(from.offset))
                && let Some(place) = contents.get_mut(bytes(to.offset))
            {
                place.copy_from_slice(value);
            }
        }
    }
    new_section.replace(&contents)
}

impl Version {
    /// Writes the declared values that differ from `old`'s into the data sections kept from it.
    /// One that is no longer declared goes back to the object's.
    pub fn write_changed_globals(&self, old: &Self, store: &Store) -> Result<(), Fault> {
        let (before, now) = (old.application(), self.application());
        let kept = |map: &String| {
            Some(self.maps.get(map)?.id)
                .filter(|id| old.maps.get(map).is_some_and(|old| old.id == *id))
        };
        let changed: Vec<_> = (before.globals.iter().chain(&now.globals))
            .filter(|(name, global)| {
                is_redeclared(name, before, now) && kept(&global.map).is_some()
            })
            .map(|(name, _)| name)
            .collect();
        if changed.is_empty() {
            return Ok(());
        }
        let object = store.bytecode(now.bytecode)?.object;
        for global in object.globals.iter().filter(|global| changed.contains(&&global.name)) {
            let Some(id) = kept(&global.map) else {
                continue;
            };
            let declared = now.globals.get(&global.name).map(|declared| declared.bytes.clone());
            let bytes = declared.unwrap_or_else(|| object.initial_value(global));
            (DataSection::open(id)
                .and_then(|section| section.write(global.offset as usize, &bytes)))
            .map_err(|error| {
                now.bytecode_origin
                    .fault(format!("cannot set {}: {error}", global.name))
                    .transient()
            })?;
        }
        Ok(())
    }
}
