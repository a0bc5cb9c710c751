//! The ConfigMaps and Secrets that applications name.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use k8s_openapi::ByteString;
use kube::api::{ApiResource, GroupVersionKind};
use serde::Deserialize;

use crate::{
    cluster::{Object, Slim},
    names::Key,
    resources::spec::{Reference, Spec},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    ConfigMap,
    Secret,
}

impl Kind {
    pub fn resource(self) -> ApiResource {
        ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", &format!("{self:?}")))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    pub kind: Kind,
    pub key: Key,
}

impl Source {
    /// Fails if `application` may not name it.
    pub fn named_by(application: &Key, kind: Kind, reference: &Reference) -> Result<Self, String> {
        let (name, given) = (&reference.name, reference.namespace.as_deref());
        let namespace = match (application.namespace.as_deref(), given) {
            (Some(own), Some(other)) if own != other => {
                return Err(format!(
                    "a namespaced application cannot use {kind:?} {other}/{name}\n  copy it to {own}"
                ));
            }
            (own, given) => {
                own.or(given).ok_or(format!("{kind:?} {name} needs its `namespace`"))?
            }
        };
        // Both go into requests, and the name into a field selector.
        let key = Key::new(Some(namespace), name);
        match key.is_valid() {
            true => Ok(Self { kind, key }),
            false => Err(format!("{:?} cannot name a {kind:?}", key.to_string())),
        }
    }

    /// All that `spec` names and may.
    pub fn all_of(application: &Key, spec: &Spec) -> BTreeSet<Self> {
        let objects =
            spec.byte_code.iter().chain(spec.kernel_mappings.iter().map(|it| &it.byte_code));
        let secrets =
            objects.clone().filter_map(|it| it.image.as_ref()?.image_pull_secret.as_ref());
        let entries = spec.maps.values().filter_map(|map| map.entries_from.as_ref());
        let config_maps = objects.filter_map(|it| it.config_map.as_ref()).chain(entries);
        (secrets.map(|secret| (Kind::Secret, secret)))
            .chain(config_maps.map(|it| (Kind::ConfigMap, &it.object)))
            .filter_map(|(kind, reference)| Self::named_by(application, kind, reference).ok())
            .collect()
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.kind, self.key)
    }
}

#[derive(Default, PartialEq)]
pub struct Contents {
    pub uid: String,
    /// A Secret's type.
    pub kind: String,
    pub data: BTreeMap<String, Vec<u8>>,
}

impl Slim for Contents {
    fn of(Object { metadata, data: object }: Object) -> Self {
        let kind = object["type"].as_str();
        let (encoded, text) = if kind.is_some() { ("data", "") } else { ("binaryData", "data") };
        let encoded =
            BTreeMap::<String, ByteString>::deserialize(&object[encoded]).unwrap_or_default();
        let text = BTreeMap::<String, String>::deserialize(&object[text]).unwrap_or_default();
        let encoded = encoded.into_iter().map(|(key, bytes)| (key, bytes.0));
        Self {
            uid: metadata.uid.unwrap_or_default(),
            kind: kind.unwrap_or_default().into(),
            data: encoded.chain(text.into_iter().map(|(key, text)| (key, text.into()))).collect(),
        }
    }
}
