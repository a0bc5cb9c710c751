//! A pod, for which the test does what a kubelet and a runtime would.

use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use super::{Api, Cluster, Node};
use crate::{Callee, Cgroup, Wire, ip, paths, within};

/// Its own name is also that of its network namespace, so keep it short and unique.
pub struct Pod {
    /// The name, id, process and cgroup of each that runs.
    containers: Vec<(String, String, Callee, Cgroup)>,
    cgroup: Cgroup,
    name: String,
    node: String,
    netns: String,
    path: String,
    api: Api,
}

impl Pod {
    /// Only binds it to `node`, with the label `app`. `pod` is `NAMESPACE/NAME`.
    pub fn schedule(
        cluster: &Cluster,
        slice: &Cgroup,
        node: &Node,
        pod: &str,
        app: &str,
        host_network: bool,
    ) -> Self {
        let (namespace, name) = pod.split_once('/').unwrap();
        let collection = format!("/api/v1/namespaces/{namespace}/pods");
        let containers =
            ["main", "side"].map(|name| json!({ "name": name, "image": "example.com/none" }));
        let object = json!({
            "metadata": { "name": name, "labels": { "app": app } },
            "spec": { "nodeName": node.name, "hostNetwork": host_network, "containers": containers },
        });
        let created = cluster.api.create(&collection, &object);
        let uid = created["metadata"]["uid"].as_str().unwrap().replace('-', "_");
        Self {
            containers: Vec::new(),
            cgroup: slice.child(&format!("kubepods-besteffort-pod{uid}.slice")),
            name: name.into(),
            node: node.name.clone(),
            netns: if host_network { &node.name } else { name }.into(),
            path: format!("{collection}/{name}"),
            api: cluster.api,
        }
    }

    /// Makes its network, and returns its `eth0`.
    pub fn network(&self) -> Wire {
        ip(&format!("netns add {}", self.name));
        Wire::in_namespace(&self.name, "eth0")
    }

    /// Starts a container, or starts it anew, and does not tell the API server.
    pub fn start(&mut self, container: &str) {
        static SERIAL: AtomicU32 = AtomicU32::new(0);
        self.containers.retain(|(name, ..)| name != container);
        let id = format!(
            "{}{:08x}",
            &Cgroup::container_id()[..56],
            SERIAL.fetch_add(1, Ordering::Relaxed)
        );
        let cgroup = self.cgroup.child(&format!("cri-containerd-{id}.scope"));
        let (netns, program) = (&self.netns, paths::program("bpfapp-callee"));
        let shell = cgroup.shell(&format!("exec nsenter --net=/run/netns/{netns} {program:?}"));
        // As a runtime's, it starts in the node's network.
        let process = within(&self.node, || Callee::run(shell));
        self.containers.push((container.into(), id, process, cgroup));
    }

    /// Tells the API server of its sandbox and its containers.
    pub fn report(&self) {
        let status = |(name, id, ..): &(String, String, _, _)| json!({ "name": name, "containerID": format!("containerd://{id}"), "state": { "running": {} } });
        let containers: Vec<Value> = self.containers.iter().map(status).collect();
        let conditions = [json!({ "type": "PodReadyToStartContainers", "status": "True" })];
        let status = json!({ "phase": "Running", "conditions": conditions, "containerStatuses": containers });
        self.api.patch(&format!("{}/status", self.path), &json!({ "status": status }));
    }

    /// Gives it a network and its container `main`, and reports that.
    pub fn run(&mut self) -> Wire {
        let wire = self.network();
        self.start("main");
        self.report();
        wire
    }

    pub fn process(&mut self, container: &str) -> &mut Callee {
        &mut self.containers.iter_mut().find(|(name, ..)| name == container).unwrap().2
    }

    /// Whether a shell command succeeds in its cgroup.
    pub fn can(&self, script: &str) -> bool {
        let cgroup = self.cgroup.child("exec");
        within(&self.node, || cgroup.can(script))
    }

    pub fn label(&self, app: &str) {
        self.api.patch(&self.path, &json!({ "metadata": { "labels": { "app": app } } }));
    }

    pub fn delete(self) {
        self.api.delete(&format!("{}?gracePeriodSeconds=0", self.path));
    }
}
