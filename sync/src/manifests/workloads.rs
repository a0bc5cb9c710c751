//! The DaemonSet and the controller's Deployment.

use serde_json::{Value, json};

use super::{CONTROLLER, NODE_ACCOUNT, Options, object};

/// On the host's network, next to the port that the daemon's documents suggest.
const PORT: u16 = 9436;

fn from_field(name: &str, path: &str) -> Value {
    json!({ "name": name, "valueFrom": { "fieldRef": { "fieldPath": path } } })
}

fn container(options: &Options, role: &[&str]) -> Value {
    let port = format!("--listen-port={PORT}");
    let probe = |path| json!({ "httpGet": { "path": path, "port": "http" }, "timeoutSeconds": 5 });
    json!({
        "name": "sync",
        "image": options.image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["bpfapp-sync"],
        "args": ([role, &["--listen-address=$(POD_IP)", &port]].concat()),
        "env": [from_field("POD_IP", "status.podIP"), from_field("NODE_NAME", "spec.nodeName")],
        "ports": [{ "name": "http", "containerPort": PORT }],
        "livenessProbe": probe("/healthz"),
        "readinessProbe": probe("/readyz"),
        "resources": { "requests": { "cpu": "10m", "memory": "32Mi" } },
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "capabilities": { "drop": ["ALL"] },
            "readOnlyRootFilesystem": true,
            "seccompProfile": { "type": "RuntimeDefault" },
        },
    })
}

fn workload(options: &Options, kind: &str, name: &str, mut pod: Value) -> Value {
    let labels = json!({ "app.kubernetes.io/name": name });
    pod["serviceAccountName"] = name.into();
    pod["nodeSelector"] = json!({ "kubernetes.io/os": "linux" });
    let spec = json!({ "selector": { "matchLabels": labels }, "template": { "metadata": { "labels": labels }, "spec": pod } });
    object("apps/v1", kind, Some(&options.namespace), name, json!({ "spec": spec }))
}

pub fn nodes(options: &Options) -> Value {
    let directories = [("drop-ins", "/etc/bpfapp/kubernetes.d"), ("socket", "/run/bpfapp")];
    let mut container = container(options, &["node", "--node-name=$(NODE_NAME)"]);
    container["volumeMounts"] = json!(directories.map(|(name, path)| {
        json!({ "name": name, "mountPath": path, "readOnly": name == "socket" })
    }));
    let pod = json!({
        "containers": [container],
        // To find the interface that has the Node's address, and to need no network plugin.
        "hostNetwork": true,
        "priorityClassName": "system-node-critical",
        // Only root may talk to the daemon.
        "securityContext": { "runAsUser": 0, "seLinuxOptions": { "type": "spc_t" } },
        // Which taints matter is for each application to say.
        "tolerations": [{ "operator": "Exists" }],
        "volumes": directories.map(|(name, path)| json!({ "name": name, "hostPath": { "path": path, "type": "DirectoryOrCreate" } })),
    });
    workload(options, "DaemonSet", NODE_ACCOUNT, options.node.extend(pod))
}

pub fn controller(options: &Options) -> Value {
    let pod = json!({
        "containers": [container(options, &["controller"])],
        "priorityClassName": "system-cluster-critical",
        "securityContext": { "runAsNonRoot": true, "runAsUser": 65532 },
        "tolerations": [{ "key": "node-role.kubernetes.io/control-plane", "operator": "Exists" }],
    });
    workload(options, "Deployment", CONTROLLER, pod)
}
