//! The pods and applications that the steps make.

use serde_json::{Value, json};

use crate::cluster::Cluster;

/// It is labelled `app=NAME`. Each container runs until a line is written to its `/stop`.
pub fn pod(namespace: &str, name: &str, containers: &[&str]) -> Value {
    let idle = ["sh", "-c", "mkfifo /stop; read line </stop"];
    let container = |name| json!({ "name": name, "image": "busybox:1.37", "command": idle });
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": { "namespace": namespace, "name": name, "labels": { "app": name } },
        "spec": {
            "terminationGracePeriodSeconds": 1,
            "containers": containers.iter().map(container).collect::<Vec<_>>(),
        },
    })
}

impl Cluster {
    #[track_caller]
    pub fn apply(&self, object: &Value) {
        self.plane.apply(object).succeeds();
    }

    #[track_caller]
    pub fn ready(&self, namespace: &str, name: &str) -> Value {
        self.ready_pod(namespace, &format!("fieldSelector=metadata.name={name}"))
    }

    /// Applies an application for every node, whose object is `target/ebpf/OBJECT.bpf.o`.
    #[track_caller]
    pub fn declare(&self, namespace: Option<&str>, name: &str, object: &str, mut spec: Value) {
        let kind = if namespace.is_some() { "BpfApplication" } else { "ClusterBpfApplication" };
        let home = namespace.unwrap_or("default");
        self.kubectl(&format!(
            "-n {home} create configmap {name} --from-file=object=target/ebpf/{object}.bpf.o"
        ));
        spec["nodeSelector"] = json!({});
        spec["byteCode"]["configMap"] = json!({ "namespace": home, "name": name, "key": "object" });
        self.apply(&json!({
            "apiVersion": "bpfman.io/v1alpha1", "kind": kind,
            "metadata": { "namespace": namespace, "name": name }, "spec": spec,
        }));
    }
}
