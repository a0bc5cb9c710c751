//! A drop-in's `maps`.

use std::collections::BTreeMap;

use bpfapp_api::{Name, status::MapStatus};
use serde_json::{Value, json};

use super::Builder;
use crate::resources::spec::{Map, Spec};

/// The application that `mapOwnerSelector` selects.
pub struct Owner {
    pub name: Name,
    pub maps: Vec<MapStatus>,
}

/// Data sections, tail calls and aya's log belong to one object's code.
fn can_be_shared(map: &&MapStatus) -> bool {
    !map.name.contains('.') && map.kind != "prog_array" && map.name != "AYA_LOGS"
}

/// Whether it says what only a map's owner can.
fn is_own(map: &Map) -> bool {
    map.max_entries.is_some()
        || map.on_change.is_some()
        || !map.entries.is_empty()
        || map.entries_from.is_some()
}

impl Builder<'_> {
    pub(super) fn maps(&mut self, spec: &Spec) -> Result<BTreeMap<String, Value>, String> {
        let mut maps = BTreeMap::new();
        for (name, map) in &spec.maps {
            maps.insert(
                name.clone(),
                self.map(map).map_err(|cause| format!("map {name}: {cause}"))?,
            );
        }
        if let Some(Owner { name: owner, maps: offered }) = &self.surroundings.owner {
            for MapStatus { name, .. } in offered.iter().filter(can_be_shared) {
                if !spec.maps.get(name).is_some_and(is_own) {
                    let map = maps.entry(name.clone()).or_insert(json!({ "optional": true }));
                    map["from"] = owner.to_string().into();
                }
            }
        }
        Ok(maps)
    }

    fn map(&mut self, map: &Map) -> Result<Value, String> {
        let text =
            map.entries_from.as_ref().map(|place| self.config_map_value(place)).transpose()?;
        // The daemon takes an empty file for a failed download.
        let file = text.map(|text| self.add_file([&text[..], b"\n#\n"].concat(), "", "entries"));
        let entries =
            map.entries.iter().map(|entry| json!({ "key": entry.key, "value": entry.value }));
        Ok(json!({
            "max_entries": map.max_entries,
            "on_change": map.on_change.as_deref().map(str::to_lowercase),
            "entries": Some(entries.collect::<Vec<_>>()).filter(|entries| !entries.is_empty()),
            "entries_file": file,
            "default_value": map.default_value,
            "metric": map.metric,
            "log": map.log,
        }))
    }
}
