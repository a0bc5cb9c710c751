//! What a new version keeps of the old one, and what has to be loaded. Pure.

use std::collections::{BTreeMap, BTreeSet};

use bpfapp_api::{Application, Fault, OnChange};
use bpfapp_object::{Map, Object, Role, map_type_name};

use super::{Instance, PinnedMap, Version};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Keep,
    New,
    /// New, and given the old one's entries.
    Copy,
    /// Another application holds it already.
    Take,
}

pub struct Plan {
    pub maps: BTreeMap<String, Fate>,
    pub kept_programs: BTreeSet<Instance>,
    pub loads: Vec<Batch>,
}

/// Programs that one request loads together.
pub struct Batch {
    pub instances: Vec<Instance>,
    /// The version can do without them if this kernel lacks their target.
    pub optional: bool,
}

/// The version that runs, and its object if the store still has that.
#[derive(Clone, Copy)]
pub struct Old<'a> {
    pub version: &'a Version,
    pub object: Option<&'a Object>,
}

/// A map that another application holds: its owner, or else a user.
pub struct Shared<'a> {
    pub holder: &'a str,
    pub map: PinnedMap,
    /// How our object's idea of it differs from the holder's.
    pub differences: Vec<String>,
}

pub fn plan(
    application: &Application,
    object: &Object,
    old: Option<Old<'_>>,
    shared: &BTreeMap<String, Shared<'_>>,
    reverting: bool,
) -> Result<Plan, Fault> {
    // These hold what the programs were verified with, or the programs themselves.
    let is_part_of_code =
        |map: &&Map| map.role == Role::ReadOnlyData || map.is_filled_program_array();
    let mut maps = BTreeMap::new();
    for map in object.maps.iter().filter(|map| !is_part_of_code(map)) {
        let own = || fate(application, object, map, old, reverting);
        let fate = match shared.get(&map.name) {
            Some(shared) => shared_fate(application, map, old, shared, reverting, own)?,
            None => own()?,
        };
        maps.insert(map.name.clone(), fate);
    }

    // A map of maps that was kept would go on holding the old ones.
    for outer in object.maps.iter().filter(|map| map.inner.is_some()) {
        if outer.slots.iter().any(|(_, inner)| maps.get(inner) != Some(&Fate::Keep)) {
            maps.entry(outer.name.clone()).and_modify(|fate| {
                if *fate == Fate::Keep {
                    *fate = Fate::New
                }
            });
        }
    }

    let needed = Instance::all_of(application);
    let reusable = old.map(|old| old.version).filter(|old| {
        let loads_more = needed.keys().any(|instance| !old.programs.contains_key(instance));
        !old.programs.is_empty()
            && old.application().bytecode == application.bytecode
            && constants(old.application(), object).eq(constants(application, object))
            && maps.values().all(|fate| *fate == Fate::Keep)
            && object.maps.iter().all(|map| old.maps.contains_key(&map.name))
            && !(loads_more && object.maps.iter().any(Map::is_filled_program_array))
            && (object.maps.iter().filter(is_part_of_code))
                .all(|map| size_in(old.application(), map) == size_in(application, map))
    });
    let code_fate = if reusable.is_some() { Fate::Keep } else { Fate::New };
    maps.extend(
        object.maps.iter().filter(is_part_of_code).map(|map| (map.name.clone(), code_fate)),
    );

    let (kept, missing): (BTreeMap<_, _>, _) = (needed.into_iter())
        .partition(|(instance, _)| reusable.is_some_and(|old| old.programs.contains_key(instance)));
    Ok(Plan { maps, kept_programs: kept.into_keys().collect(), loads: batches(missing) })
}

fn size_in(application: &Application, map: &Map) -> Option<u32> {
    application.maps.get(&map.name)?.max_entries
}

fn constants<'a>(
    application: &'a Application,
    object: &'a Object,
) -> impl Iterator<Item = &'a bpfapp_api::Global> {
    let is_constant = |name| object.map(name).is_some_and(|map| map.role == Role::ReadOnlyData);
    application.globals.values().filter(move |global| is_constant(&global.map))
}

/// A request loads each program once, and fails as a whole.
fn batches(instances: BTreeMap<Instance, bool>) -> Vec<Batch> {
    let mut first = Batch { instances: Vec::new(), optional: false };
    let mut further = Vec::new();
    for (instance, required) in instances {
        if required && first.instances.last().is_none_or(|last| last.program != instance.program) {
            first.instances.push(instance);
        } else {
            further.push(Batch { instances: vec![instance], optional: !required });
        }
    }
    [first].into_iter().filter(|first| !first.instances.is_empty()).chain(further).collect()
}

/// `own` gives the fate that the map would have if it were not shared.
fn shared_fate(
    application: &Application,
    map: &Map,
    old: Option<Old<'_>>,
    shared: &Shared<'_>,
    reverting: bool,
    own: impl FnOnce() -> Result<Fate, Fault>,
) -> Result<Fate, Fault> {
    let (options, name, holder) = (&application.maps[&map.name], &map.name, shared.holder);
    let ours = old.and_then(|old| old.version.maps.get(name));
    let is_ours = ours.is_some_and(|ours| ours.id == shared.map.id);
    match &options.from {
        Some(_) if holder == &*application.name => own(),
        Some(from) if !shared.differences.is_empty() => Err(from.origin.fault(format!(
            "map {name} is not the same here as in {holder}\n  {}\n  build both with one definition",
            shared.differences.join("\n  ")
        ))),
        Some(_) => Ok(if is_ours { Fate::Keep } else { Fate::Take }),
        // An owner that comes back takes the map that its users have kept.
        None if ours.is_none() => {
            // A loader may round a size up.
            let (room, wanted) = (shared.map.max_entries, options.max_entries.unwrap_or(map.max_entries));
            let too_small = change("max_entries", room, wanted).filter(|_| room < wanted);
            let changes: Vec<_> = shared.differences.iter().cloned().chain(too_small).collect();
            match options.on_change {
                _ if changes.is_empty() => Ok(Fate::Take),
                Some(OnChange::Recreate) => Ok(Fate::New),
                _ => Err(application.bytecode_origin.fault(format!(
                    "map {name} is not the one that {holder} has kept, whose contents would be lost\n  {}\n  \
                     to allow that, set on_change = \"recreate\" under [maps.{name}]",
                    changes.join("\n  ")
                ))),
            }
        }
        None => match own()? {
            Fate::Copy if is_ours && !reverting => Err(application.bytecode_origin.fault(format!(
                "map {name} has changed and cannot be copied, since {holder} goes on writing it\n  \
                 set on_change = \"recreate\", or remove {holder} first"
            ))),
            fate => Ok(fate),
        },
    }
}

fn fate(
    application: &Application,
    object: &Object,
    map: &Map,
    old: Option<Old<'_>>,
    reverting: bool,
) -> Result<Fate, Fault> {
    let Some((old, pinned)) = old.and_then(|old| Some((old, old.version.maps.get(&map.name)?)))
    else {
        return Ok(Fate::New);
    };
    let options = &application.maps[&map.name];
    // A map that was borrowed stays with its owner.
    let was_borrowed =
        old.version.application().maps.get(&map.name).is_some_and(|before| before.from.is_some());
    if was_borrowed && options.from.is_none() {
        return Ok(Fate::New);
    }
    let changes = match old.object.and_then(|object| Some((object, object.map(&map.name)?))) {
        Some((_, old_map)) if old_map.is_filled_program_array() => return Ok(Fate::New),
        Some((old_object, old_map)) => {
            let old_size = size_in(old.version.application(), map);
            changes((old_object, old_map, old_size), (object, map, options.max_entries))
        }
        None => changes_by_kernel(pinned, map),
    };
    match options.on_change.or(reverting.then_some(OnChange::Copy)) {
        _ if changes.is_empty() => Ok(Fate::Keep),
        _ if map.role == Role::Data => Ok(Fate::New),
        Some(OnChange::Recreate) => Ok(Fate::New),
        Some(OnChange::Copy) => Ok(Fate::Copy),
        None => Err(application.bytecode_origin.fault(format!(
            "map {name} has changed, and an upgrade would lose its contents\n  {}\n  \
             to allow that, set on_change = \"copy\" or \"recreate\" under [maps.{name}]",
            changes.join("\n  "),
            name = map.name,
        ))),
    }
}

/// A map as its object declares it, and the size that the drop-in gives it.
pub type Declared<'a> = (&'a Object, &'a Map, Option<u32>);

/// Compares declarations and not the kernel's figures, which a loader may have rounded.
pub fn changes(
    (old_object, old, old_size): Declared<'_>,
    (object, map, size): Declared<'_>,
) -> Vec<String> {
    let mut changes = Vec::from_iter(
        [
            change("type", map_type_name(old.map_type), map_type_name(map.map_type)),
            change(
                "max_entries",
                old_size.unwrap_or(old.max_entries),
                size.unwrap_or(map.max_entries),
            ),
            change("flags", old.flags, map.flags),
            change("map_extra", old.extra, map.extra),
            change("filled slots", format!("{:?}", old.slots), format!("{:?}", map.slots)),
        ]
        .into_iter()
        .flatten(),
    );
    changes.extend(object.layout_changes("key", map.key, old_object, old.key));
    changes.extend(object.layout_changes("value", map.value, old_object, old.value));
    if let (Some(old), Some(inner)) = (&old.inner, &map.inner) {
        let inner = self::changes((old_object, old, None), (object, inner, None));
        changes.extend(inner.into_iter().map(|change| format!("inner {change}")));
    }
    changes
}

fn changes_by_kernel(pinned: &PinnedMap, map: &Map) -> Vec<String> {
    // A loader fills in the sizes that a declaration leaves at zero.
    let size = |what, old, new| change(what, old, new).filter(|_| new != 0);
    let kind = change("type", map_type_name(pinned.map_type), map_type_name(map.map_type));
    let key = size("key size", pinned.key_size, map.key.size);
    [kind, key, size("value size", pinned.value_size, map.value.size)]
        .into_iter()
        .flatten()
        .collect()
}

fn change<T: PartialEq + std::fmt::Display>(what: &str, old: T, new: T) -> Option<String> {
    (old != new).then(|| format!("{what}: {old} is now {new}"))
}

#[cfg(test)]
mod tests {
    use proptest::{collection::btree_map, option, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn batches_load_each_instance_once_and_optional_ones_alone(
            wanted in btree_map(("[a-c]", option::of("[x-z]")), any::<bool>(), 0..10),
        ) {
            let wanted: BTreeMap<_, _> = (wanted.into_iter())
                .map(|((program, function), required)| (Instance { program, function, tests_cgroup: false }, required))
                .collect();
            let mut loaded = Vec::new();
            for Batch { instances, optional } in batches(wanted.clone()) {
                let programs: BTreeSet<_> = instances.iter().map(|i| &i.program).collect();
                prop_assert_eq!(programs.len(), if optional { 1 } else { instances.len().max(1) });
                loaded.extend(instances.into_iter().map(|instance| (instance, !optional)));
            }
            loaded.sort();
            prop_assert_eq!(loaded, Vec::from_iter(wanted));
        }
    }
}
