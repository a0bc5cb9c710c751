//! Putting bpfapp on the node, in each way, and taking it off.

use std::process::Command;

use bpfapp_tests::*;

use crate::cluster::{Cluster, slowly};

pub const NAMESPACE: &str = "bpfapp";
pub const SYNC_POD: &str = "app.kubernetes.io/name=bpfapp-node";

pub fn with_the_service_and_systemd_cgroups(cluster: &Cluster) {
    cluster.join("systemd");
    cluster.shell("dpkg --install target/node/*.deb");
    install(cluster, &[]);
}

pub fn with_the_daemon_in_a_container_and_cgroupfs(cluster: &Cluster) {
    cluster.shell("dpkg --purge bpfapp; rm -rf /etc/bpfapp");
    cluster.join("cgroupfs");
    install(cluster, &["--with-daemon"]);
}

fn install(cluster: &Cluster, options: &[&str]) {
    let mut manifests = Command::new(paths::program("bpfapp-sync"));
    let manifests = Running::start(manifests.arg("manifests").args(options)).finish().succeeds();
    cluster.plane.apply(manifests.stdout).succeeds();
    cluster.ready_pod(NAMESPACE, &format!("labelSelector={SYNC_POD}"));
    cluster.kubectl(&format!("-n {NAMESPACE} rollout status deployment"));
}

/// The reader's volume is older than the sync pod that takes it down.
pub fn removal_leaves_no_program_and_no_mount(cluster: &Cluster) {
    let volumes = || cluster.shell("grep -c ^csi.bpfman.io /proc/mounts || true");
    assert_eq!(volumes(), "1\n");
    cluster.kubectl("delete pods,bpfapplications,configmaps --all --namespace acme --wait=false");
    cluster.kubectl("delete pods,clusterbpfapplications,configmaps --all");
    assert_eq!(volumes(), "0\n");
    slowly("nothing is loaded", || cluster.shell("bpfappctl status --json").trim() == "[]");
    assert!(!cluster.shell("bpftool prog").contains("count_xdp"));

    cluster.kubectl(&format!("-n {NAMESPACE} delete daemonsets,deployments --all"));
    slowly("no pod is left", || cluster.plane.api.list("/api/v1/pods").is_empty());
    assert_eq!(cluster.shell("ls /var/lib/kubelet/plugins_registry"), "");
    slowly("no mount is left", || !cluster.shell("cat /proc/mounts").contains("/kubelet/"));
}
