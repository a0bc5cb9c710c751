//! Uprobes and cgroup hooks, in the containers that are selected and in no others.

use serde_json::json;

use crate::{
    cluster::{Cluster, slowly},
    pods::pod,
};

pub fn probes_and_cgroup_hooks_follow_restarts(cluster: &Cluster) {
    let worker = pod("default", "worker", &["probed", "other"]);
    cluster.apply(&worker);
    let pods = json!({ "matchLabels": { "app": "worker" } });
    let containers = json!({ "pods": pods, "containerNames": ["probed"] });
    let probe = json!({ "target": "libc", "function": "mkdir", "containers": containers });
    let programs = json!([{ "name": "on_call", "uprobe": { "links": [probe] } }]);
    cluster.declare(None, "probe", "tests/probes", json!({ "programs": programs }));
    let hook = json!({ "pods": { "pods": pods } });
    let programs = json!([{ "name": "on_connect", "cgroup": { "links": [hook] } }]);
    let spec = json!({ "programs": programs, "globals": { "verdict": 0 } });
    cluster.declare(None, "fence", "tests/cgroup", spec);
    only_the_selected_are_reached(cluster);

    // The container may stop, and take the command along, before that has exited.
    let stop = cluster.plane.kubectl("exec worker -c probed -- sed -n w/stop /etc/hostname");
    assert!(matches!(stop.code, Some(0 | 137)), "{}", stop.stderr);
    slowly("the container has restarted", || {
        let statuses = &cluster.ready("default", "worker")["status"]["containerStatuses"];
        statuses.as_array().unwrap().iter().any(|status| status["restartCount"] == 1)
    });
    only_the_selected_are_reached(cluster);

    cluster.kubectl("delete pod worker");
    cluster.apply(&worker);
    only_the_selected_are_reached(cluster);
}

fn only_the_selected_are_reached(cluster: &Cluster) {
    cluster.ready("default", "worker");
    let call_in = |container| cluster.kubectl(&format!("exec worker -c {container} -- mkdir -p a"));
    let before = calls(cluster, "probe");
    slowly("the probe fires", || {
        call_in("probed");
        calls(cluster, "probe") > before
    });
    let before = calls(cluster, "probe");
    call_in("other");
    assert_eq!(calls(cluster, "probe"), before);

    let connect = |pod| cluster.plane.kubectl(&format!("exec {pod} -- nc 127.0.0.1 1"));
    slowly("the hook refuses", || connect("worker -c other").stderr.contains("not permitted"));
    connect("web").says(&["refused"]);
}

pub fn a_probe_with_no_container_is_in_the_nodes_own_files(cluster: &Cluster) {
    let probe = json!({ "target": "libc", "function": "mkfifo" });
    let programs = json!([{ "name": "on_call", "uprobe": { "links": [probe] } }]);
    cluster.declare(None, "on-node", "tests/probes", json!({ "programs": programs }));
    cluster.kubectl("wait --for condition=Success clusterbpfapplication/on-node");
    cluster.shell("mkfifo /tmp/one /tmp/two");
    assert_eq!(calls(cluster, "on-node"), 2);
    let status =
        cluster.kubectl("-n bpfapp exec daemonset/bpfapp-node -c daemon -- bpfappctl status");
    assert!(status.contains("k8s_on-node"), "{status}");
}

/// 0 until it is loaded.
fn calls(cluster: &Cluster, application: &str) -> u64 {
    let pin = format!("/sys/fs/bpf/bpfapp/apps/k8s_{application}/maps/events");
    let shown = cluster.shell(&format!("[ ! -e {pin} ] || cat {pin}"));
    shown.lines().find_map(|line| line.strip_prefix("0: ")).map_or(0, |it| it.parse().unwrap())
}
