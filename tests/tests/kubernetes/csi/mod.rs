//! The CSI driver, over its socket. Its mounts are in the test's own namespace.

mod kubelet;

use std::{
    fs,
    os::{
        fd::AsRawFd,
        unix::{fs::MetadataExt, process::CommandExt},
    },
    path::PathBuf,
    process::Command,
};

use kubelet::*;
use libbpf_rs::{MapCore, MapHandle};

use crate::*;

const HITS: Volume = Volume {
    namespace: "default",
    application: "web.guard",
    maps: "hits",
    group: "",
    read_only: false,
};

fn start() -> (Cluster, Node, Kubelet) {
    let cluster = Cluster::start();
    let [node] = cluster.nodes(["a"]);
    let kubelet = Kubelet::new(node.path("kubelet"));
    restart_driver(&node, &kubelet);
    let allowed = json!({ "csi": { "allowedNamespaces": ["default"] } });
    cluster.run(HITS.application, &guard(1).with(allowed));
    (cluster, node, kubelet)
}

/// Kills the node role, and starts one that is the driver too.
fn restart_driver(node: &Node, kubelet: &Kubelet) {
    node.kill_sync();
    let mut command = Command::new(paths::program("bpfapp-sync"));
    command.env_clear().env("KUBECONFIG", &node.kubeconfig).arg("--root").arg(node.path(""));
    command.args(["node", "--node-name", &node.name, "--kubelet-dir"]).arg(&kubelet.directory);
    node.sync.replace(Some(Server::start(&mut command, &node.path("sync.log"))));
    let unknown = Volume { application: "unknown", ..HITS };
    eventually("it has the list", || {
        kubelet.publish(&kubelet.target(0), unknown).code == NOT_FOUND
    });
}

fn mounts() -> String {
    fs::read_to_string("/proc/thread-self/mountinfo").unwrap()
}

fn map_id(pin: &Path) -> u32 {
    MapHandle::from_pinned_path(pin).unwrap().info().unwrap().info.id
}

#[test]
fn a_volume_has_the_live_maps_and_only_the_access_that_was_asked_for() {
    let (_cluster, node, kubelet) = start();
    let [plain, shared, read_only] = [1, 2, 3].map(|pod| kubelet.target(pod));
    kubelet.publish(&plain, Volume { maps: "hits, hits", ..HITS }).is(OK, &[]);
    kubelet.publish(&shared, Volume { group: "2000", ..HITS }).is(OK, &[]);
    kubelet.publish(&read_only, Volume { group: "2000", read_only: true, ..HITS }).is(OK, &[]);
    assert_eq!(files::list(&plain), ["hits"]);
    assert_eq!(map_id(&plain.join("hits")), node.map(HITS.application, "hits").id());

    assert!(node.wire.blocks());
    let read_as = |group, volume: &Path| {
        let mut cat = Command::new("cat");
        Running::start(cat.arg(volume.join("hits")).uid(1000).gid(group)).finish()
    };
    for volume in [&shared, &read_only] {
        read_as(2000, volume).succeeds().says(&[&format!("{BLOCKED}: {{1,}}")]);
        read_as(0, volume).fails();
    }
    read_as(0, &plain).fails();
    assert_eq!(shared.join("hits").metadata().unwrap().mode() & 0o777, 0o660);
    let refused = MapHandle::from_pinned_path(read_only.join("hits")).unwrap_err();
    assert!(format!("{refused:#}").contains("Read-only"), "{refused:#}");
}

#[test]
fn a_volume_gets_a_recreated_map_when_the_kubelet_next_asks_if_it_is_still_allowed() {
    let (cluster, node, kubelet) = start();
    let before = mounts();
    let [writable, read_only] = [false, true]
        .map(|read_only| (kubelet.target(read_only), Volume { group: "2000", read_only, ..HITS }));
    let publish = || {
        for (target, volume) in [&writable, &read_only] {
            kubelet.publish(target, *volume).is(OK, &[]);
        }
    };
    publish();
    // As a running container's mount does, this leads to the file system that was first mounted.
    let held = fs::File::open(&writable.0).unwrap();
    let in_container = PathBuf::from(format!("/proc/thread-self/fd/{}/hits", held.as_raw_fd()));
    let has_counted =
        |pin: &Path| fs::read_to_string(pin).unwrap().contains(&format!("{BLOCKED}: {{1,}}"));
    let recreate = |size: u32, allowed: &str| {
        let hits = json!({ "maxEntries": size, "onChange": "Recreate" });
        let change = json!({ "csi": { "allowedNamespaces": [allowed] }, "maps": { "hits": hits } });
        cluster.run(HITS.application, &guard(1).with(change));
        node.map(HITS.application, "hits").id()
    };

    let (first, second) = (map_id(&in_container), recreate(1000, "default"));
    assert_ne!(first, second);
    publish();
    assert!(node.wire.blocks());
    assert!(has_counted(&in_container) && has_counted(&read_only.0.join("hits")));
    assert_eq!(files::list(&writable.0), ["hits"]);
    let facts = in_container.metadata().unwrap();
    assert_eq!((facts.gid(), facts.mode() & 0o777), (2000, 0o660));
    MapHandle::from_pinned_path(read_only.0.join("hits")).unwrap_err();
    let renewed = mounts();
    publish();
    assert_eq!(mounts(), renewed);

    // As if the name had come to mean an application of the pod's own namespace.
    cluster.run("another", &guard(2).with(json!({ "csi": { "allowedNamespaces": ["default"] } })));
    for (target, volume) in [&writable, &read_only] {
        kubelet.publish(target, Volume { application: "another", ..*volume }).is(OK, &[]);
    }
    assert_ne!(recreate(2000, "other"), second);
    publish();
    assert_eq!((map_id(&in_container), mounts()), (second, renewed));
    [writable, read_only].iter().for_each(|(target, _)| kubelet.unpublish(target).is(OK, &[]));
    assert_eq!(mounts(), before);
}

#[test]
fn what_is_not_allowed_or_makes_no_sense_is_refused_and_leaves_nothing() {
    let (cluster, node, kubelet) = start();
    cluster.namespace("acme", true);
    let object = config_map_of(&cluster, "acme", &paths::fixture("guard"));
    let loaded = json!({ "byteCode": object, "programs": [{ "name": "guard_xdp" }] });
    cluster.run("acme/own", &guard(2).with(loaded));
    let elsewhere = json!({
        "nodeSelector": { "matchLabels": { "no": "node" } },
        "csi": { "allowedNamespaces": ["default"] },
    });
    cluster.run("elsewhere", &guard(3).with(elsewhere));
    cluster.until_on(&node, "elsewhere", "Success", &[]);

    let (before, target) = (mounts(), kubelet.target(1));
    for (volume, code, words) in [
        (Volume { namespace: "acme", ..HITS }, DENIED, "allowedNamespaces"),
        (Volume { application: "own", ..HITS }, NOT_FOUND, "no application"),
        (Volume { application: "../k8s_acme_own", ..HITS }, NOT_FOUND, "no application"),
        (Volume { application: "elsewhere", ..HITS }, NOT_FOUND, "not loaded"),
        (Volume { application: "", ..HITS }, INVALID, "csi.bpfman.io/program"),
        (Volume { namespace: "", ..HITS }, INVALID, "podInfoOnMount"),
        (Volume { maps: "", ..HITS }, INVALID, "csi.bpfman.io/maps"),
        (Volume { maps: "hits,hats", ..HITS }, NOT_FOUND, "hats"),
        (Volume { maps: "../../k8s_acme_own/maps/hits", ..HITS }, NOT_FOUND, "no map"),
        (Volume { maps: ".rodata", ..HITS }, NOT_FOUND, "no map"),
        (Volume { maps: "%2erodata", ..HITS }, NOT_FOUND, "no map"),
        (Volume { group: "staff", ..HITS }, INVALID, "staff"),
    ] {
        kubelet.publish(&target, volume).is(code, &[words]);
    }
    for outside in [node.path("sys/fs/bpf"), kubelet.directory.join("pods/../../sys/fs/bpf")] {
        kubelet.publish(&outside, HITS).is(INVALID, &["--kubelet-dir"]);
        kubelet.unpublish(&outside).is(INVALID, &["--kubelet-dir"]);
    }
    assert!(mounts() == before && !target.exists());

    kubelet.publish(&target, Volume { namespace: "acme", application: "own", ..HITS }).is(OK, &[]);
    assert_eq!(map_id(&target.join("hits")), node.map("acme/own", "hits").id());
}

#[test]
fn a_thousand_pods_come_and_go_and_no_mount_is_left() {
    const STAYING: usize = 10;
    let (cluster, node, kubelet) = start();
    let (before, map) = (mounts(), node.map(HITS.application, "hits").id());
    let driver = || node.sync.borrow().as_ref().unwrap().process();
    let mut descriptors = 0;
    for pod in 0..1000 + STAYING {
        // A kubelet may make each call twice.
        for _ in 0..2 {
            if pod < 1000 {
                let volume = Volume { read_only: pod % 2 == 0, ..HITS };
                kubelet.publish(&kubelet.target(pod), volume).is(OK, &[]);
            }
            if let Some(leaving) = pod.checked_sub(STAYING) {
                kubelet.unpublish(&kubelet.target(leaving)).is(OK, &[]);
            }
        }
        if pod == 300 {
            restart_driver(&node, &kubelet);
            assert_eq!(mounts().lines().count(), before.lines().count() + STAYING);
            descriptors = driver().descriptors();
        }
    }
    assert_eq!(mounts(), before);
    assert!((0..1000).all(|pod| !kubelet.target(pod).exists()));
    eventually("no descriptor is left", || driver().descriptors() <= descriptors);
    cluster.delete(HITS.application);
    eventually("nothing holds the map", || !kernel::has_map(map));
}

#[test]
fn a_volume_needs_neither_its_application_nor_the_api_server_to_stay_and_to_go() {
    let (cluster, _node, kubelet) = start();
    let target = kubelet.target(1);
    kubelet.publish(&target, HITS).is(OK, &[]);
    cluster.delete(HITS.application);
    cluster.kill_api_server();
    kubelet.publish(&target, HITS).is(OK, &[]);
    assert_eq!(files::list(&target), ["hits"]);
    kubelet.unpublish(&target).is(OK, &[]);
    assert!(!target.exists());
}

#[test]
fn it_offers_itself_again_when_the_kubelet_fails_to_register_it() {
    let (_cluster, node, kubelet) = start();
    let info = [field(1, "CSIPlugin"), field(2, "csi.bpfman.io"), field(4, "1.0.0")].concat();
    assert_eq!(kubelet.call("pluginregistration.Registration/GetInfo", &[]).body, info);
    let inode = || kubelet.sockets().first()?.metadata().ok().map(|file| file.ino());
    let first = inode();
    let failure = field(2, "no API server");
    kubelet.call("pluginregistration.Registration/NotifyRegistrationStatus", &failure).is(OK, &[]);
    eventually("there is a new socket", || inode().is_some() && inode() != first);
    assert_eq!(kubelet.call("csi.v1.Node/NodeGetInfo", &[]).body, field(1, "a"));
    node.sync.take().unwrap().terminate();
    assert_eq!(inode(), None);
}
