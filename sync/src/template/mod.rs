//! From an application to its drop-in, in two steps that touch nothing.
//!
//! A [`Template`] has all but the pods. A node keeps that of the version that runs, so it can go on
//! following pods and entries while a later one is refused or waits for its turn.

mod bytecode;
mod interfaces;
mod label;
mod links;
mod maps;
mod pods;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bpfapp_api::{Digest, Release};
pub use bytecode::{depends_on_kernel, is_for_kernel};
use k8s_openapi::ByteString;
pub use label::Label;
pub use links::TENANT_PRIORITY;
pub use maps::Owner;
pub use pods::{Guests, Pods};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    cluster::to_json,
    names::Key,
    resources::spec::{ConfigMapKey, Reference, Spec},
    sources::{Contents, Kind, Source},
};

/// The first line of each drop-in that is ours.
pub const HEADER: &str = "# Written by bpfapp-sync, which undoes any edit.\n";

/// What an application means on one node depends on these.
pub struct Surroundings {
    /// As the Node reports it.
    pub reported_kernel: Release,
    pub running_kernel: Release,
    pub primary_interface: Result<String, String>,
    pub sources: BTreeMap<Source, Arc<Contents>>,
    pub owner: Option<Owner>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Template {
    application: Key,
    pub generation: i64,
    /// The drop-in, less its description and its links.
    rest: Value,
    programs: BTreeMap<String, Vec<Link>>,
    /// Where the maps' entries files come from.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    entries_from: BTreeMap<String, ConfigMapKey>,
    /// The files that it names, in the application's folder.
    pub files: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Link {
    keys: Value,
    /// It stands for one link in each of these.
    guests: Option<Guests>,
}

/// The contents of a template's files, by name.
pub type Files = BTreeMap<String, Vec<u8>>;

struct Builder<'a> {
    application: &'a Key,
    surroundings: &'a Surroundings,
    files: Files,
}

/// The name of the directory beside a drop-in that holds its files.
pub fn folder_name(application: &Key) -> String {
    format!("{}.files", application.in_daemon())
}

impl Template {
    pub fn build(
        application: &Key,
        generation: i64,
        spec: &Spec,
        surroundings: &Surroundings,
    ) -> Result<(Self, Files), String> {
        let mut builder = Builder { application, surroundings, files: Files::new() };
        if let Some(own) = &application.namespace
            && let Some(other) = spec.csi.allowed_namespaces.iter().find(|it| *it != own)
        {
            return Err(format!("a namespaced application cannot let {other} mount its maps"));
        }
        let (mut programs, mut unlinked) = (BTreeMap::new(), BTreeMap::new());
        for program in &spec.programs {
            let name = &program.name;
            let links =
                builder.links(program).map_err(|cause| format!("program {name}: {cause}"))?;
            let block = program.fentry.as_ref().or(program.fexit.as_ref());
            let declared = program.declared_type()?;
            let types = application.namespace.is_some().then(|| links::tenant_kinds(declared));
            unlinked.insert(
                name,
                json!({ "load_for": block.map(|block| &block.function), "type": types }),
            );
            if programs.insert(name.clone(), links).is_some() {
                return Err(format!(
                    "program {name} is listed twice\n  give one entry all its links"
                ));
            }
        }
        let (bytecode, maps) = (builder.bytecode(spec)?, builder.maps(spec)?);
        let rest = to_json(
            &json!({ "bytecode": bytecode, "globals": globals(spec)?, "maps": maps, "programs": unlinked }),
        );
        let entries_from = (spec.maps.iter())
            .filter_map(|(name, map)| Some((name.clone(), map.entries_from.clone()?)))
            .collect();
        let (application, files) = (application.clone(), builder.files.keys().cloned().collect());
        let template = Self { application, generation, rest, programs, entries_from, files };
        Ok((template, builder.files))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        json!(self).to_string().into()
    }

    pub fn id(&self) -> String {
        Digest::of(&self.to_bytes()).short()
    }

    pub fn guests(&self) -> impl Iterator<Item = &Guests> {
        self.programs.values().flatten().filter_map(|link| link.guests.as_ref())
    }

    /// With `image`, the daemon does not ask what its tag means now.
    pub fn render(
        &self,
        pods: &Pods,
        image: Option<&bpfapp_api::Reference>,
    ) -> anyhow::Result<String> {
        let mut drop_in = self.rest.clone();
        image.into_iter().for_each(|image| bytecode::pin(&mut drop_in["bytecode"], image));
        let Self { application, generation, .. } = self;
        let label =
            Label { application: application.clone(), generation: *generation, id: self.id() };
        drop_in["description"] = label.to_string().into();
        for (name, links) in &self.programs {
            let mut seen = BTreeSet::new();
            let all = links.iter().flat_map(|link| pods::expand(link, application, pods));
            let distinct: Vec<_> = all.filter(|link| seen.insert(link.to_string())).collect();
            drop_in["programs"][name]["links"] = distinct.into();
        }
        let text = toml::to_string(&to_toml(drop_in)?)?;
        Ok(format!("{HEADER}{text}"))
    }

    /// The selected pods that a namespaced application is kept from.
    pub fn barred<'a>(&self, pods: &'a Pods) -> impl Iterator<Item = &'a Key> {
        let barred = pods.iter().filter(|(key, pod)| {
            pods::is_barred(&self.application, pod) && self.guests().any(|it| it.selects(key, pod))
        });
        barred.map(|(key, _)| key)
    }
}

/// Returns its path from the drop-in. It is named after its contents, so replacing the drop-in makes
/// the whole of a change. The `salt` keeps the name from giving away a secret.
fn add_file(
    files: &mut Files,
    application: &Key,
    bytes: Vec<u8>,
    salt: &str,
    extension: &str,
) -> String {
    let name = format!("{}.{extension}", Digest::of(&[salt.as_bytes(), &bytes].concat()).short());
    let path = format!("{}/{name}", folder_name(application));
    files.insert(name, bytes);
    path
}

impl Builder<'_> {
    /// Fails for a namespaced application.
    fn only_for_cluster(&self, what: &str) -> Result<(), String> {
        match self.application.namespace {
            Some(_) => Err(format!("a namespaced application cannot {what}")),
            None => Ok(()),
        }
    }

    fn source(&self, kind: Kind, reference: &Reference) -> Result<(Source, Arc<Contents>), String> {
        let source = Source::named_by(self.application, kind, reference)?;
        let contents = self.surroundings.sources.get(&source).ok_or(format!("no {source}"))?;
        Ok((source, contents.clone()))
    }

    fn config_map_value(
        &self,
        ConfigMapKey { object, key }: &ConfigMapKey,
    ) -> Result<Vec<u8>, String> {
        let (source, contents) = self.source(Kind::ConfigMap, object)?;
        contents.data.get(key).cloned().ok_or_else(|| {
            let keys: Vec<_> = contents.data.keys().map(String::as_str).collect();
            format!("no key {key:?} in {source}\n  it has: {}", keys.join(", "))
        })
    }

    fn add_file(&mut self, bytes: Vec<u8>, salt: &str, extension: &str) -> String {
        add_file(&mut self.files, self.application, bytes, salt, extension)
    }
}

fn globals(spec: &Spec) -> Result<BTreeMap<String, Value>, String> {
    let mut globals = spec.globals.clone();
    for (name, value) in &spec.global_data {
        let bytes =
            ByteString::deserialize(value).map(|it| it.0).or_else(|_| Vec::deserialize(value));
        let bytes = bytes.map_err(|_| {
            format!("globalData {name} is neither base64 nor a list of numbers from 0 to 255")
        })?;
        if globals.insert(name.clone(), json!({ "hex": hex::encode(bytes) })).is_some() {
            return Err(format!("{name} is in both globals and globalData\n  remove one"));
        }
    }
    Ok(globals)
}

fn to_toml(value: Value) -> anyhow::Result<toml::Value> {
    Ok(match value {
        Value::Null => anyhow::bail!("a list in the spec holds a null\n  give it a value"),
        Value::Bool(value) => value.into(),
        Value::Number(number) => match (number.as_i64(), number.as_f64()) {
            (Some(integer), _) => integer.into(),
            (_, Some(float)) if number.is_f64() => float.into(),
            _ => number.to_string().into(),
        },
        Value::String(text) => text.into(),
        Value::Array(items) => {
            items.into_iter().map(to_toml).collect::<Result<Vec<_>, _>>()?.into()
        }
        Value::Object(fields) => {
            let fields = fields.into_iter().map(|(key, value)| Ok((key, to_toml(value)?)));
            fields.collect::<anyhow::Result<toml::Table>>()?.into()
        }
    })
}

#[cfg(test)]
mod tests;
