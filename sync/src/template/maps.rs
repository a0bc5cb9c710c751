//! A drop-in's `maps`.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bpfapp_api::{Name, log::AYA_LOGS, status::MapStatus};
use serde_json::{Value, json};

use super::{Builder, Files, Template, add_file};
use crate::{
    names::Key,
    resources::spec::{ConfigMapKey, Map, Spec},
    sources::{Contents, Kind, Source},
};

const ENTRIES: &str = "entries";

/// The application that `mapOwnerSelector` selects.
pub struct Owner {
    pub name: Name,
    pub maps: Vec<MapStatus>,
}

/// Data sections, tail calls and aya's log belong to one object's code.
fn can_be_shared(map: &&MapStatus) -> bool {
    !map.name.contains('.') && map.kind != "prog_array" && map.name != AYA_LOGS
}

/// Whether it says what only a map's owner can.
fn is_own(map: &Map) -> bool {
    map.max_entries.is_some()
        || map.on_change.is_some()
        || !map.entries.is_empty()
        || map.entries_from.is_some()
}

fn add_entries(files: &mut Files, application: &Key, text: &[u8]) -> String {
    // The daemon takes an empty file for a failed download.
    add_file(files, application, [text, b"\n#\n"].concat(), "", ENTRIES)
}

impl Template {
    fn source_of(&self, place: &ConfigMapKey) -> Option<Source> {
        Source::named_by(&self.application, Kind::ConfigMap, &place.object).ok()
    }

    /// The ConfigMaps that hold its entries.
    pub fn sources(&self) -> BTreeSet<Source> {
        self.entries_from.values().filter_map(|place| self.source_of(place)).collect()
    }

    /// The same with the entries that `sources` has, and their files.
    pub fn with_entries(&self, sources: &BTreeMap<Source, Arc<Contents>>) -> (Self, Files) {
        let (mut fresh, mut files) = (self.clone(), Files::new());
        fresh.files.retain(|name| !name.ends_with(ENTRIES));
        for (map, place) in &self.entries_from {
            let path = &mut fresh.rest["maps"][map]["entries_file"];
            let contents = self.source_of(place).and_then(|source| sources.get(&source));
            if let Some(text) = contents.and_then(|it| it.data.get(&place.key)) {
                *path = add_entries(&mut files, &self.application, text).into();
            }
            fresh.files.extend(path.as_str().and_then(|it| it.rsplit('/').next()).map(Into::into));
        }
        (fresh, files)
    }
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
        let file = text.map(|text| add_entries(&mut self.files, self.application, &text));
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
