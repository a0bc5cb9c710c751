//! What the DaemonSet's pod needs for the CSI driver, and for a daemon of its own.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::object;
use crate::csi::{DRIVER, PODS, REGISTRY};

const BPFFS: &str = "/sys/fs/bpf";

#[derive(clap::Args)]
pub struct NodeOptions {
    /// Run bpfappd as a container too, for nodes that cannot install the service
    #[arg(long)]
    with_daemon: bool,
    /// Leave out the CSI driver, for which the node role must be privileged
    #[arg(long)]
    without_csi: bool,
    /// The kubelet's directory on the nodes
    #[arg(long, value_name = "DIR", default_value = "/var/lib/kubelet", value_parser = absolute)]
    kubelet_dir: PathBuf,
}

fn absolute(text: &str) -> Result<PathBuf, &'static str> {
    // The kubelet would expand $(NAME) in an argument.
    let is_valid = text.starts_with('/') && !text.contains('$');
    is_valid.then(|| text.into()).ok_or("give an absolute path with no $ in it")
}

impl NodeOptions {
    pub fn objects(&self) -> Vec<Value> {
        let spec = json!({
            "attachRequired": false,
            "fsGroupPolicy": "File",
            "podInfoOnMount": true,
            // That is when a volume gets the maps that have replaced its own.
            "requiresRepublish": true,
            "volumeLifecycleModes": ["Ephemeral"],
        });
        let driver =
            object("storage.k8s.io/v1", "CSIDriver", None, DRIVER, json!({ "spec": spec }));
        Vec::from_iter((!self.without_csi).then_some(driver))
    }

    /// Adds to a pod whose one container is the node role.
    pub fn extend(&self, mut pod: Value) -> Value {
        if !self.without_csi {
            self.add_driver(&mut pod);
        }
        if self.with_daemon {
            add_daemon(&mut pod);
        }
        pod
    }

    fn add_driver(&self, pod: &mut Value) {
        let sync = &mut pod["containers"][0];
        push(&mut sync["args"], format!("--kubelet-dir={}", self.kubelet_dir.display()).into());
        // Only a privileged container's mounts can reach the kubelet.
        sync["securityContext"] = privileged();
        let (pods, registry) = (self.kubelet_dir.join(PODS), self.kubelet_dir.join(REGISTRY));
        share(pod, 0, "pods", &pods, "Directory")["mountPropagation"] = "Bidirectional".into();
        share(pod, 0, "plugins", &registry, "Directory");
        share(pod, 0, "bpffs", BPFFS, "Directory")["readOnly"] = true.into();
    }
}

fn add_daemon(pod: &mut Value) {
    let sync = &pod["containers"][0];
    let daemon = json!({
        "name": "daemon",
        "image": sync["image"],
        "imagePullPolicy": sync["imagePullPolicy"],
        "command": ["bpfappd"],
        "env": [{ "name": "BPFAPP_HOST_ROOT", "value": "/proc/1/root" }],
        "resources": sync["resources"],
        "securityContext": privileged(),
    });
    push(&mut pod["containers"], daemon);
    // A pod's network and a container's files are reached through their processes.
    pod["hostPID"] = true.into();
    share(pod, 1, "bpffs", BPFFS, "Directory");
    share(pod, 1, "cgroups", "/sys/fs/cgroup", "Directory")["readOnly"] = true.into();
    share(pod, 1, "settings", "/etc/bpfapp", "DirectoryOrCreate");
    share(pod, 1, "socket", "/run/bpfapp", "DirectoryOrCreate");
    share(pod, 1, "store", "/var/lib/bpfapp", "DirectoryOrCreate");
    // A mount that the host removes must go here too, or it would keep its namespace alive.
    share(pod, 1, "namespaces", "/run/netns", "DirectoryOrCreate")["mountPropagation"] =
        "HostToContainer".into();
}

fn privileged() -> Value {
    json!({ "privileged": true, "readOnlyRootFilesystem": true })
}

/// Shows a container a directory of the host at the same path, and returns that mount.
fn share<'a>(
    pod: &'a mut Value,
    container: usize,
    name: &str,
    path: impl AsRef<Path>,
    kind: &str,
) -> &'a mut Value {
    let path = path.as_ref();
    if !pod["volumes"].as_array().into_iter().flatten().any(|volume| volume["name"] == name) {
        push(
            &mut pod["volumes"],
            json!({ "name": name, "hostPath": { "path": path, "type": kind } }),
        );
    }
    push(
        &mut pod["containers"][container]["volumeMounts"],
        json!({ "name": name, "mountPath": path }),
    )
}

fn push(list: &mut Value, item: Value) -> &mut Value {
    let mut items = list.as_array().cloned().unwrap_or_default();
    let last = items.len();
    items.push(item);
    *list = items.into();
    &mut list[last]
}
