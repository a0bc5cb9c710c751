//! Warnings about an application.

use k8s_openapi::{api::core::v1::Event, jiff::Timestamp};
use serde_json::json;

use super::Cluster;
use crate::{
    names::{self, Key},
    resources::status::abridge,
};

const MAX_EVENT_BYTES: usize = 1024;

impl Cluster {
    /// An Event that is lost is not worth holding back anything.
    pub async fn warn(&self, key: &Key, uid: &str, reason: &str, message: &str) {
        let (kind, now) = (key.scope().applications(), format!("{:.0}", Timestamp::now()));
        let event = json!({
            "metadata": { "generateName": format!("{}-", names::label(&key.name)) },
            "involvedObject": {
                "apiVersion": kind.api_version, "kind": kind.kind, "namespace": key.namespace,
                "name": key.name, "uid": uid,
            },
            "type": "Warning", "reason": reason, "message": abridge(message, MAX_EVENT_BYTES),
            "source": { "component": "bpfapp-sync" },
            "count": 1, "firstTimestamp": now, "lastTimestamp": now,
        });
        let events = self.all::<Event>(Some(key.namespace.as_deref().unwrap_or("default")));
        if let Err(error) = events.create(event).await {
            tracing::warn!("{key}: {error}");
        }
    }
}
