//! Talking to the API server.

mod cache;
mod events;
mod kinds;
mod object;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use bpfapp_api::Digest;
pub use cache::{Cache, Scoped, Slim};
pub use kinds::{Application, Node, Pod, Reported, State, Taint, Tenants};
use kube::{
    Client,
    api::{Api, ApiResource, DeleteParams, Patch, PatchParams, Preconditions},
};
pub use object::Object;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::{sync::Semaphore, time::timeout};

use crate::{names::Key, probes::METRICS, resources::OURS};

const PATIENCE: Duration = Duration::from_secs(10);
/// Each takes a connection.
const MOST_WRITES_AT_ONCE: usize = 4;

#[derive(Clone)]
pub struct Cluster {
    pub client: Client,
    turns: Arc<Semaphore>,
}

/// The objects of one kind in one namespace, or in all.
pub struct Collection {
    pub api: Api<Object>,
    resource: ApiResource,
    turns: Arc<Semaphore>,
}

/// A status that was sent, and what the server kept: bpfman-operator's CRDs drop our additions.
#[derive(Clone, Copy, PartialEq)]
pub struct Sent {
    wanted: Digest,
    kept: Digest,
}

impl Cluster {
    /// Reads `KUBECONFIG`, or else the pod's credentials.
    pub async fn connect() -> Result<Self> {
        let client = Client::try_default().await.context("cannot find the API server")?;
        Ok(Self { client, turns: Arc::new(Semaphore::new(MOST_WRITES_AT_ONCE)) })
    }

    pub fn collection(&self, resource: ApiResource, namespace: Option<&str>) -> Collection {
        let api = match namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &resource),
            None => Api::all_with(self.client.clone(), &resource),
        };
        Collection { api, resource, turns: self.turns.clone() }
    }

    /// The collection of a built-in kind.
    pub fn all<K: kube::Resource<DynamicType = ()>>(&self, namespace: Option<&str>) -> Collection {
        self.collection(ApiResource::erase::<K>(&()), namespace)
    }

    pub fn applications_beside(&self, key: &Key) -> Collection {
        self.collection(key.scope().applications(), key.namespace.as_deref())
    }

    pub fn states_beside(&self, key: &Key) -> Collection {
        self.collection(key.scope().states(), key.namespace.as_deref())
    }

    /// Deletes a State, whatever its finalizers.
    pub async fn remove_state(
        &self,
        states: &Scoped<State>,
        key: &Key,
        state: &State,
    ) -> Result<()> {
        let collection = self.states_beside(key);
        let release = json!({ "metadata": { "uid": state.uid, "finalizers": null } });
        let released = collection.merge(&key.name, release).await?;
        if released.as_ref().is_some_and(|it| it.metadata.deletion_timestamp.is_none()) {
            collection.delete(&key.name, &state.uid).await?;
        }
        states.of(key).forget(key, released.as_ref());
        Ok(())
    }
}

impl Collection {
    /// Lets it write at once, even while others wait for their turns.
    pub fn urgent(self) -> Self {
        Self { turns: Arc::new(Semaphore::new(1)), ..self }
    }

    pub async fn get(&self, name: &str) -> Result<Option<Object>> {
        self.ask("read", name, self.api.get_opt(name)).await
    }

    /// `object` needs no `apiVersion` or `kind`.
    pub async fn create(&self, mut object: Value) -> Result<Object> {
        let metadata =
            object.as_object_mut().and_then(|it| it.remove("metadata")).unwrap_or_default();
        let object =
            Object { metadata: serde_json::from_value(metadata)?, data: self.typed(object) };
        let name = object.metadata.name.as_deref().unwrap_or_default();
        self.write("create", name, self.api.create(&Default::default(), &object)).await
    }

    /// Creates it, or makes the fields that it has ours.
    pub async fn apply(&self, object: Value) -> Result<Object> {
        let name = object["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        let (options, patch) =
            (PatchParams::apply(OURS.1).force(), Patch::Apply(self.typed(object)));
        self.write("write", &name, self.api.patch(&name, &options, &patch)).await
    }

    /// `None` if it has gone. Server-side apply fails on the lists of bytes that bpfman-operator's
    /// CRDs let through, so its kinds are always patched.
    pub async fn merge(&self, name: &str, patch: Value) -> Result<Option<Object>> {
        let (options, patch) = (PatchParams::default(), Patch::Merge(patch));
        self.write("change", name, unless_gone(self.api.patch(name, &options, &patch))).await
    }

    /// Replaces the whole status of the object with this UID. `None` if it has gone.
    pub async fn set_status(
        &self,
        name: &str,
        uid: &str,
        status: Value,
    ) -> Result<Option<(Object, Sent)>> {
        let wanted = Reported::digest_of(&status);
        let patch = Patch::<()>::Json(serde_json::from_value(json!([
            { "op": "test", "path": "/metadata/uid", "value": uid },
            { "op": "add", "path": "/status", "value": status },
        ]))?);
        let options = PatchParams::default();
        let request = unless_gone(self.api.patch_status(name, &options, &patch));
        Ok(self.write("report in", name, request).await?.map(|object| {
            let kept = Reported::digest_of(&object.data["status"]);
            (object, Sent { wanted, kept })
        }))
    }

    pub async fn delete(&self, name: &str, uid: &str) -> Result<()> {
        let only = Preconditions { uid: Some(uid.into()), resource_version: None };
        let options = DeleteParams::default().preconditions(only);
        self.write("delete", name, unless_gone(self.api.delete(name, &options))).await.map(drop)
    }

    fn typed(&self, mut object: Value) -> Value {
        object["apiVersion"] = self.resource.api_version.as_str().into();
        object["kind"] = self.resource.kind.as_str().into();
        object
    }

    async fn write<T>(
        &self,
        verb: &str,
        name: &str,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T> {
        let _turn = self.turns.acquire().await?;
        METRICS.writes.add_one();
        self.ask(verb, name, request).await
    }

    async fn ask<T>(
        &self,
        verb: &str,
        name: &str,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T> {
        let cause = match timeout(PATIENCE, Box::pin(request)).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error)) => describe(&error),
            Err(_) => "the API server does not answer".into(),
        };
        Err(anyhow!("cannot {verb} {} {name}: {cause}", self.resource.kind))
    }
}

impl Sent {
    pub fn became(self, reported: &Reported) -> bool {
        self.kept == reported.digest
    }
}

impl Reported {
    /// Whether sending `status` would change nothing.
    pub fn is_like(&self, status: &Value, last: Option<Sent>) -> bool {
        let wanted = Self::digest_of(status);
        wanted == self.digest || last == Some(Sent { wanted, kept: self.digest })
    }
}

/// As the server would keep it: with no nulls.
pub fn to_json(value: &impl Serialize) -> Value {
    fn prune(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(prune),
            Value::Object(fields) => {
                fields.retain(|_, field| !field.is_null());
                fields.values_mut().for_each(prune);
            }
            _ => {}
        }
    }
    let mut value = json!(value);
    prune(&mut value);
    value
}

async fn unless_gone<T>(request: impl Future<Output = kube::Result<T>>) -> kube::Result<Option<T>> {
    match request.await {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(None),
        answer => answer.map(Some),
    }
}

fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        other => anyhow::Chain::new(other).last().unwrap_or(other).to_string(),
    }
}
