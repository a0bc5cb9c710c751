//! Maps that applications share. Each user pins the map itself, so it outlives its owner.
//!
//! Everything here is read from bpffs, so it does not depend on the order of passes. A user leaves
//! a mark under `users/OWNER/`, by which the owner and the other users find it.

use std::{collections::BTreeMap, io, os::fd::OwnedFd};

use bpfapp_api::{Application, Fault, Name, SharedMap};
use bpfapp_object::{Map, Object};

use super::{PinnedMap, Version};
use crate::{
    context::Context,
    disk,
    pins::{self, Pinned, Pins, escape},
};

/// A map that another application holds, and what that application takes it to be.
pub struct Held {
    pub holder: Name,
    /// Keeps it alive until it is pinned.
    pub map: OwnedFd,
    pub facts: PinnedMap,
    /// The holder's object, and the map's name there.
    declared: (bpfapp_api::Digest, String),
}

impl Held {
    /// How `map` of `object` differs from it, in what a program depends on.
    pub fn differences(
        &self,
        object: &Object,
        map: &Map,
        context: &Context,
    ) -> Result<Vec<String>, Fault> {
        let theirs = context.store.bytecode(self.declared.0)?.object;
        let Some(their_map) = theirs.map(&self.declared.1) else { return Ok(Vec::new()) };
        let same_size = Some(their_map.max_entries);
        Ok(super::plan::changes((&theirs, their_map, same_size), (object, map, same_size)))
    }
}

/// For each map of `application`, the one that it must use (its owner's) or may take back (the one
/// that its users have kept), where there is one.
pub fn held_maps(
    application: &Application,
    current: Option<&Version>,
    context: &Context,
) -> Result<BTreeMap<String, Held>, Fault> {
    let mut held = BTreeMap::new();
    let has_users = context.pins.users(&application.name).exists();
    for (name, options) in &application.maps {
        let found = match &options.from {
            Some(shared) => source_of(shared, name, application, current, context)?,
            None if has_users => {
                held_by_user(&application.name, name, context).map_err(unreadable)?
            }
            None => None,
        };
        held.extend(found.map(|found| (name.clone(), found)));
    }
    Ok(held)
}

/// Whether `version` has a map other than the one that it should share by now.
pub fn is_outdated(version: &Version, context: &Context) -> bool {
    version.application().maps.iter().any(|(name, options)| {
        let source = options.from.as_ref().and_then(|shared| holder_of(shared, context).ok()?);
        source.is_some_and(|source| {
            version.maps.get(name).is_some_and(|ours| ours.id != source.facts.id)
        })
    })
}

/// `None` means that nobody has the map any longer, and the user is to make it.
fn source_of(
    shared: &SharedMap,
    name: &str,
    user: &Application,
    current: Option<&Version>,
    context: &Context,
) -> Result<Option<Held>, Fault> {
    // The mark comes first, so that an owner that arrives from now on wakes us.
    pins::make_directory(&context.pins.users(&shared.owner).join(escape(&user.name)))
        .map_err(unreadable)?;
    if let Some(held) = holder_of(shared, context).map_err(unreadable)? {
        return Ok(Some(held));
    }
    let shared_it = |application: &Application| {
        let before = application.maps.get(name).and_then(|options| options.from.as_ref());
        before.is_some_and(|before| before.owner == shared.owner && before.map == shared.map)
    };
    let SharedMap { origin, owner, map } = shared;
    if context.pins.current(owner).exists()
        && !current.is_some_and(|version| shared_it(version.application()))
    {
        return Err(origin.fault(format!(
            "{owner} has no map {map:?}\n  name another with from = \"{owner}/MAP\""
        )));
    }
    let owner_is_coming =
        context.board.get(owner).is_some_and(|entry| entry.report.lock().off.is_none());
    let has_outlived_it =
        context.store.last_good(&user.name).is_ok_and(|good| shared_it(&good.application));
    match has_outlived_it && !owner_is_coming {
        true => Ok(None),
        false => Err(origin
            .fault(format!("map {name} comes from {owner}, which is not loaded"))
            .awaited()),
    }
}

fn holder_of(shared: &SharedMap, context: &Context) -> io::Result<Option<Held>> {
    match held_by(&shared.owner, context, |application| {
        application.maps.contains_key(&shared.map).then(|| shared.map.clone())
    })? {
        None => held_by_user(&shared.owner, &shared.map, context),
        owners => Ok(owners),
    }
}

/// The first user's by name, so that users that have each made one come to agree.
fn held_by_user(owner: &Name, map: &str, context: &Context) -> io::Result<Option<Held>> {
    let local_name = |application: &Application| {
        let is_it = |shared: &SharedMap| shared.owner == *owner && shared.map == map;
        let found =
            application.maps.iter().find(|(_, options)| options.from.as_ref().is_some_and(is_it));
        found.map(|(name, _)| name.clone())
    };
    users_of(owner, &context.pins)?
        .iter()
        .find_map(|user| held_by(user, context, local_name).transpose())
        .transpose()
}

fn held_by(
    holder: &Name,
    context: &Context,
    name_in: impl Fn(&Application) -> Option<String>,
) -> io::Result<Option<Held>> {
    let directory = context.pins.current(holder);
    loop {
        let generation = Version::generation_in(&directory);
        let record = match context.store.record_at(&super::record_in(&directory)) {
            Err(error) if pins::is_shortage(&error) => return Err(error),
            record => record.ok(),
        };
        let name = record.as_ref().and_then(|record| name_in(&record.application));
        let map = name
            .as_ref()
            .map(|name| Pinned::Map.open(&super::map_pin_in(&directory, name)))
            .transpose()?;
        // The holder may have been upgraded between the two.
        if Version::generation_in(&directory) != generation {
            continue;
        }
        let (Some(record), Some(name), Some(Some(map))) = (record, name, map) else {
            return Ok(None);
        };
        let (facts, declared) = (PinnedMap::of(&map)?, (record.application.bytecode, name));
        return Ok(Some(Held { holder: holder.clone(), map, facts, declared }));
    }
}

pub fn users_of(owner: &Name, pins: &Pins) -> io::Result<Vec<Name>> {
    let marks = disk::names_in(&pins.users(owner))?.into_iter();
    let mut users: Vec<_> = marks.filter_map(|mark| pins::unescape(&mark)?.parse().ok()).collect();
    users.sort();
    Ok(users)
}

/// Removes the marks of the applications that have gone. No pass may run meanwhile.
pub fn sweep_marks(context: &Context) {
    let directory = context.pins.all_users();
    for owner in disk::names_in(&directory).iter().flatten().map(|owner| directory.join(owner)) {
        let exists = |mark: &std::ffi::OsString| {
            mark.to_str()
                .and_then(pins::unescape)
                .is_some_and(|user| context.board.get(&user).is_some())
        };
        crate::disk::sweep(&owner, exists);
        let _ = std::fs::remove_dir(owner);
    }
}

fn unreadable(error: io::Error) -> Fault {
    Fault::new(format!("cannot look for a shared map: {error}")).transient()
}
