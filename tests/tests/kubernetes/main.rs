//! `bpfapp-sync` against a real API server, under the RBAC that it ships.

mod balancer;
mod csi;
mod failures;
mod images;
mod install;
mod life;
mod on_node;
mod outages;
mod placement;
mod pods;
mod rollouts;
mod sources;
mod targets;
mod tenants;

use std::{path::Path, time::Duration};

use bpfapp_tests::{kubernetes::*, *};
use serde_json::{Value, json};

/// Long enough for a change that should not come.
const QUIET: Duration = Duration::from_millis(1500);

/// The guard fixture on every node's `wan0`. It stamps `tag`.
fn guard(tag: u8) -> Value {
    json!({
        "nodeSelector": {},
        "byteCode": { "path": paths::fixture("guard") },
        "globals": { "tag": tag },
        "programs": [{ "name": "guard_xdp", "xdp": { "links": [on("wan0")] } }],
    })
}

/// The same, for one node at a time.
fn staged(tag: u8) -> Value {
    guard(tag).with(json!({ "rollout": { "maxUnavailable": 1 } }))
}

/// A change to an object that the verifier refuses.
fn broken() -> Value {
    json!({ "byteCode": { "path": paths::fixture("guard_broken") } })
}

fn set_ready(node: &Node, status: &str) {
    node.patch(json!({ "status": { "conditions": [{ "type": "Ready", "status": status }] } }));
}

fn restart_sync(node: &Node) {
    node.kill_sync();
    node.start_sync();
}

fn on(interface: &str) -> Value {
    json!({ "interfaceSelector": { "interfaces": [interface] } })
}

trait With {
    /// The same with these fields added or replaced.
    fn with(&self, fields: Value) -> Value;
}

impl With for Value {
    fn with(&self, fields: Value) -> Value {
        let mut all = self.as_object().unwrap().clone();
        all.extend(fields.as_object().unwrap().clone());
        all.retain(|_, value| !value.is_null());
        all.into()
    }
}

/// Puts an object in a ConfigMap of its own name, and returns the `byteCode` for it.
fn config_map_of(cluster: &Cluster, namespace: &str, object: &Path) -> Value {
    let key = object.file_name().unwrap().to_str().unwrap();
    let name = key.trim_end_matches(".bpf.o").replace('_', "-");
    cluster
        .kubectl(&format!(
            "-n {namespace} create configmap {name} --from-file={}",
            object.display()
        ))
        .succeeds();
    json!({ "configMap": { "namespace": namespace, "name": name, "key": key } })
}

/// Applies `examples/kubernetes/NAME.yaml` as its comment says.
fn apply_example(cluster: &Cluster, namespace: &str, name: &str) {
    config_map_of(cluster, namespace, &paths::example(name));
    let file = paths::work_tree().join(format!("examples/kubernetes/{name}.yaml"));
    cluster.kubectl(&format!("-n {namespace} apply -f {}", file.display())).succeeds();
}

/// The tags that a frame collects on each node's `wan0`.
fn trails<const N: usize>(nodes: &[Node; N]) -> [Vec<u8>; N] {
    nodes.each_ref().map(|node| node.wire.trail())
}

/// Those of sync, apart from the leader's renewals.
fn writes(cluster: &Cluster) -> Vec<Write> {
    cluster.writes().into_iter().filter(|write| write.resource != "leases").collect()
}
