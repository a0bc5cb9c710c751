//! Any object, as it comes from the API server.

use std::{borrow::Cow, collections::BTreeMap};

use kube::{
    Resource,
    api::{ApiResource, ObjectMeta},
    core::DynamicResourceScope,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

type Parts = BTreeMap<String, Box<RawValue>>;

/// Its parts are parsed one by one. The server allows deeper nesting than our parser, and one such
/// spec would otherwise spoil the list of all applications.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Parts")]
pub struct Object {
    pub metadata: ObjectMeta,
    /// All but its type and its metadata. A part that cannot be parsed is null.
    #[serde(flatten)]
    pub data: Value,
}

impl TryFrom<Parts> for Object {
    type Error = serde_json::Error;

    fn try_from(mut parts: Parts) -> serde_json::Result<Self> {
        let metadata = parts.remove("metadata");
        let mut metadata: Parts =
            serde_json::from_str(metadata.as_deref().map_or("{}", RawValue::get))?;
        // It is as deep as the rest.
        metadata.remove("managedFields");
        parts.retain(|key, _| key != "apiVersion" && key != "kind");
        let parse = |(key, part): (_, Box<RawValue>)| {
            (key, serde_json::from_str::<Value>(part.get()).unwrap_or_default())
        };
        let metadata = serde_json::from_str(&serde_json::to_string(&metadata)?)?;
        Ok(Self { metadata, data: parts.into_iter().map(parse).collect() })
    }
}

impl Resource for Object {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
