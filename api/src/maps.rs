//! What a drop-in says about a map.

use bpfapp_object::{Map, Object, map_type_name};
use serde::{Deserialize, Serialize};

use crate::{
    Fault, Name, Origin,
    file::Guard,
    log::Log,
    metric::Metric,
    table::{self, Entries, Table},
    tree::{Field, Fields, Node},
};

pub(crate) const KEYS: &[&str] = &[
    "max_entries",
    "on_change",
    "from",
    "entries",
    "entries_file",
    "default_value",
    "log",
    "metric",
    "optional",
];
/// The keys that say what a map is and holds, which is its owner's business.
const OWNER_KEYS: &[&str] = &["max_entries", "on_change", "entries", "entries_file"];
pub(crate) const ON_CHANGE: &[(&str, OnChange)] =
    &[("recreate", OnChange::Recreate), ("copy", OnChange::Copy)];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MapOptions {
    pub max_entries: Option<u32>,
    pub on_change: Option<OnChange>,
    pub from: Option<SharedMap>,
    pub entries: Option<Entries>,
    pub log: Option<Log>,
    pub metric: Option<Metric>,
}

/// What an upgrade may do with a map whose definition has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnChange {
    Recreate,
    Copy,
}

/// Another application's map.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SharedMap {
    pub origin: Origin,
    pub owner: Name,
    /// Its name in the owner's object.
    pub map: String,
}

impl MapOptions {
    /// Also returns the declared entries, if there are any.
    pub(crate) fn read(
        node: &Node,
        application: &Name,
        object: &Object,
        map: &Map,
        guard: Guard,
    ) -> Result<(Self, Option<Table>), Fault> {
        let fields = node.fields(format_args!("map {}", map.name), KEYS)?;
        let max_entries = fields.read("max_entries", |field| field.integer(1, u32::MAX))?;
        let from = fields.read("from", |field| SharedMap::read(field, fields, application, map))?;
        let declared =
            table::read(fields, object, map, max_entries.unwrap_or(map.max_entries), guard)?;
        let (entries, table) = declared.unzip();
        let on_change = fields.read("on_change", |field| field.choice(ON_CHANGE))?;
        let log = fields.read("log", |field| Log::read(field, object, map))?;
        let metric = fields.read("metric", |field| Metric::read(field, object, map))?;
        Ok((Self { max_entries, on_change, from, entries, log, metric }, table))
    }
}

impl SharedMap {
    fn read(
        field: Field<'_, '_>,
        fields: Fields<'_>,
        application: &Name,
        map: &Map,
    ) -> Result<Self, Fault> {
        let (text, origin) = (field.text()?, field.node.origin.clone());
        let (owner, name) = text.split_once('/').unwrap_or((text, &map.name));
        let owner: Name = owner.parse().map_err(|cause| origin.fault(cause))?;
        if owner == *application || name.is_empty() {
            return Err(field.expected("another application's name, or APP/MAP"));
        }
        if !map.slots.is_empty() {
            let kind = map_type_name(map.map_type);
            return Err(origin.fault(format!(
                "the object fills {kind} {}, so it cannot be another's",
                map.name
            )));
        }
        match OWNER_KEYS.iter().find_map(|key| Some((key, fields.get(key)?))) {
            Some((key, field)) => Err(field
                .node
                .origin
                .fault(format!("map {} belongs to {owner}\n  set {key} there", map.name))),
            None => Ok(Self { origin, owner, map: name.into() }),
        }
    }
}
