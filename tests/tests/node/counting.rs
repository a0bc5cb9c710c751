//! One pod's packets, as another pod reads them from a volume.

use std::{
    env, fs,
    net::UdpSocket,
    process::Command,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use bpfapp_tests::*;
use serde_json::Value;

use crate::{
    cluster::{Cluster, slowly},
    install::{NAMESPACE, SYNC_POD},
};

/// ARP would be counted too.
const FIX_NEIGHBOURS: &str = r#"
    fix() {
        ip "$@" neigh show | grep lladdr | while read -r address _ device _ card _; do
            ip "$@" neigh replace "$address" dev "$device" lladdr "$card" nud permanent
        done || true
    }
    fix
    for namespace in $(ls /run/netns); do fix -n "$namespace"; done"#;

pub fn the_manuals_steps_count_one_pods_packets(cluster: &Cluster) {
    let manual = fs::read_to_string(paths::work_tree().join("docs/kubernetes-node.md")).unwrap();
    let (_, section) = manual.split_once("## Count a pod's packets").unwrap();
    let steps = section.split("```").nth(1).unwrap().strip_prefix("sh").unwrap();
    let tools = paths::kubernetes("kubectl").with_file_name("");
    let mut shell = Command::new("bash");
    shell.args(["-ec", steps]).env_clear().env("HOME", cluster.plane.path(""));
    shell.env("PATH", format!("{}:{}", tools.display(), env::var("PATH").unwrap()));
    shell.env("KUBECONFIG", cluster.plane.path("admin.kubeconfig"));
    let shown = cluster.run(&mut shell);
    assert!(packets_in(&shown) >= 5, "{shown}");

    cluster.shell(FIX_NEIGHBOURS);
    let before = count(cluster);
    for (pod, packets) in [("reader", 3), ("web", 7)] {
        let socket = socket_to(&cluster.ready("default", pod));
        (0..packets).for_each(|_| send(&socket));
    }
    assert_eq!(count(cluster), before + 7);
}

pub fn deleting_the_sync_pod_misses_no_packet(cluster: &Cluster) {
    let (before, socket) = (count(cluster), socket_to(&cluster.ready("default", "web")));
    let sync_pod = || cluster.ready_pod(NAMESPACE, &format!("labelSelector={SYNC_POD}"));
    let is_over = AtomicBool::new(false);
    let sent = thread::scope(|scope| {
        let _stop = SetOnDrop(&is_over);
        let traffic = scope.spawn(|| {
            let rounds = (0..).take_while(|_| !is_over.load(Ordering::Relaxed));
            rounds.map(|_| send(&socket)).count()
        });
        let old = sync_pod();
        cluster.kubectl(&format!("-n {NAMESPACE} delete pod --selector {SYNC_POD}"));
        assert_ne!(sync_pod()["metadata"]["uid"], old["metadata"]["uid"]);
        // The new one has gone over the application once it reports a change to it.
        let namespaces = r#"{"spec":{"csi":{"allowedNamespaces":["default","other"]}}}"#;
        cluster.kubectl(&format!(
            "patch clusterbpfapplication pod-counter --type merge -p {namespaces}"
        ));
        cluster.kubectl("wait --for condition=Success clusterbpfapplication/pod-counter");
        is_over.store(true, Ordering::Relaxed);
        traffic.join().unwrap()
    });
    assert!(sent > 100, "only {sent} packets were sent");
    assert_eq!(count(cluster) - before, sent as u64);
    eprintln!("{sent} packets were sent and counted");
}

struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn socket_to(pod: &Value) -> (UdpSocket, String) {
    let address = format!("{}:9", pod["status"]["podIP"].as_str().unwrap());
    (UdpSocket::bind("0.0.0.0:0").unwrap(), address)
}

fn send((socket, address): &(UdpSocket, String)) {
    socket.send_to(b"count me", address).unwrap();
    thread::sleep(Duration::from_millis(10));
}

/// As the reader sees it, once no packet is on its way.
fn count(cluster: &Cluster) -> u64 {
    let mut last = None;
    slowly("the count is steady", || {
        let now = packets_in(&cluster.kubectl("exec reader -- cat /maps/xdp_traffic"));
        last.replace(now) == Some(now)
    });
    last.unwrap()
}

/// The kernel prints `cpu0: {PACKETS,BYTES,}` for each processor.
fn packets_in(shown: &str) -> u64 {
    let packets = |line: &str| {
        let (_, values) = line.trim().strip_prefix("cpu")?.split_once('{')?;
        values.split(',').next()?.parse::<u64>().ok()
    };
    shown.lines().filter_map(packets).sum()
}
