//! An application from its creation to its deletion.

use super::*;

#[test]
fn it_runs_on_every_node_changes_in_place_and_goes() {
    let cluster = Cluster::start();
    let nodes = cluster.nodes(["a", "b", "c"]);
    let [a, ..] = &nodes;
    let manifest = json!({
        "apiVersion": "bpfman.io/v1alpha1", "kind": "ClusterBpfApplication",
        "metadata": { "name": "app" }, "spec": guard(1),
    });
    cluster.apply(manifest).succeeds();
    let wait =
        || cluster.kubectl("wait --for=condition=Success clusterbpfapplication/app").succeeds();
    wait();
    assert_eq!(trails(&nodes), [[1]; 3]);
    assert!(nodes.iter().all(|node| node.wire.blocks()));
    let table = cluster.kubectl("get clusterbpfapplications").stdout;
    let cells: Vec<_> = table.split_whitespace().collect();
    assert_eq!(
        cells[..13],
        [
            "NAME", "STATUS", "SELECTED", "READY", "FAILED", "SKIPPED", "AGE", "app", "Success",
            "3", "3", "0", "0"
        ]
    );
    let state = cluster.until_on(a, "app", "Success", &[]);
    assert_eq!(state["programs"][0]["programId"], a.wire.attachment().program);
    let link = &state.links("guard_xdp")[0];
    let expected = json!({ "interfaceName": "wan0", "linkStatus": "Attached", "priority": 1000, "proceedOn": ["Pass"] });
    assert_eq!(link.with(expected), *link);

    // Whatever `kubectl wait` lets through is enforced.
    for (tag, data) in [(2, json!([2])), (3, json!("Aw=="))] {
        cluster.declare(
            "app",
            &guard(0).with(json!({ "globals": null, "globalData": { "tag": data } })),
        );
        wait();
        assert_eq!(trails(&nodes), [[tag]; 3]);
        let by_nodes = writes(&cluster).into_iter().filter(|it| it.account == "bpfapp-node");
        assert_eq!(
            by_nodes.count(),
            3 * (1 + usize::from(tag)),
            "one write a node for a change: {:#?}",
            writes(&cluster)
        );
    }

    let hits = a.map("app", "hits");
    let tc = |links| json!({ "name": "guard_tc", "type": "tC", "tc": { "links": links } });
    let mut spec = guard(0).with(json!({ "globals": null, "byteCode": { "path": paths::fixture("guard_v2") }, "programs": [tc(json!([]))] }));
    cluster.run("app", &spec);
    assert!(a.wire.is_bare());
    let loaded = a.status("app").program("guard_tc")["id"].clone();
    spec["programs"] = json!([tc(json!([on("wan0").with(json!({ "direction": "Egress" }))]))]);
    cluster.run("app", &spec);
    assert_eq!(a.wire.at(Hook::Egress).trail(), [2]);
    assert_eq!(a.status("app").program("guard_tc")["id"], loaded, "a new link reloaded it");
    assert_eq!(a.map("app", "hits").id(), hits.id());

    cluster.delete("app");
    for node in &nodes {
        assert!(node.wire.at(Hook::Egress).is_bare());
        assert_eq!(node.files(), [""; 0]);
    }
    assert_eq!(cluster.states("app"), [Value::Null; 0]);
    let refused: Vec<_> = writes(&cluster).into_iter().filter(|it| it.code == 403).collect();
    assert!(refused.is_empty(), "{refused:?}");
}

#[test]
fn a_steady_cluster_causes_no_writes_and_irrelevant_events_no_work() {
    let cluster = Cluster::start();
    let [a, b] = cluster.nodes(["a", "b"]);
    cluster.namespace("shop", false);
    cluster.run("app", &guard(1));
    cluster.declare("broken", &guard(1).with(json!({ "byteCode": { "path": "/absent.o" } })));
    eventually("both have failed", || {
        cluster.until("broken", "Error", &[])["nodes"]["failed"] == 2
    });
    std::thread::sleep(QUIET);
    let (written, passes) = (writes(&cluster).len(), a.metric("reconciles_total"));

    let beat =
        json!([{ "type": "Ready", "status": "True", "lastHeartbeatTime": "2030-01-01T00:00:00Z" }]);
    a.patch(json!({ "status": { "conditions": beat } }));
    a.patch(json!({ "metadata": { "annotations": { "note": "x" } } }));
    b.patch(json!({ "metadata": { "labels": { "zone": "x" } } }));
    cluster.api.patch(&path_of("app"), &json!({ "metadata": { "annotations": { "note": "x" } } }));
    let slice = Cgroup::slice();
    let _pod = Pod::schedule(&cluster, &slice, &a, "shop/web", "web", false);
    throughout(QUIET, "the node does nothing", || a.metric("reconciles_total") == passes);

    let program = a.wire.attachment();
    a.sync.take().unwrap().terminate();
    a.start_sync();
    b.daemon.take().unwrap().terminate();
    b.start_daemon();
    cluster.controller.take().unwrap().terminate();
    let controller = cluster.start_controller("second");
    eventually("the next controller leads", || controller.log().contains("leading"));
    a.until_ready();
    b.until_ready();
    std::thread::sleep(QUIET);
    assert_eq!(writes(&cluster).len(), written, "{:?}", &writes(&cluster)[written..]);
    assert_eq!(a.wire.attachment(), program);
}

#[test]
fn an_administrators_drop_ins_are_left_alone() {
    let cluster = Cluster::start();
    let [a] = cluster.nodes(["a"]);
    let own = |tag| App::guard(Hook::Xdp, "wan0").tag(tag).to_string();
    let places = ["apps.d/app.toml", "apps.d/k8s_hidden.toml", "kubernetes.d/k8s_taken.toml"]
        .map(|it| a.path(&format!("etc/bpfapp/{it}")));
    places.iter().for_each(|place| files::put(place, own(7)));
    a.ctl("reload").succeeds();
    // Their daemon watches no files, so this is not meant to run yet.
    places.iter().for_each(|place| files::put(place, own(8)));
    files::put(&places[1], own(7));

    cluster.run("app", &guard(1));
    cluster.declare("hidden", &guard(2));
    cluster.until("hidden", "Error", &["apps.d/k8s_hidden.toml hides"]);
    cluster.declare("taken", &guard(3));
    cluster.until("taken", "Error", &["k8s_taken.toml was not written by bpfapp-sync"]);
    assert_eq!(a.wire.trail(), [7, 1, 7, 7]);

    ["app", "hidden", "taken"].into_iter().for_each(|name| cluster.delete(name));
    assert_eq!(a.wire.trail(), [7, 7, 7]);
    assert_eq!(
        places.map(|place| std::fs::read_to_string(place).unwrap()),
        [own(8), own(7), own(8)]
    );

    // Names that a label or a file has no room for, and that differ only at the end.
    let long = ["a", "b"].map(|end| format!("{}.{end}", "x".repeat(250)));
    long.iter().zip([4, 5]).for_each(|(name, tag)| drop(cluster.run(name, &guard(tag))));
    assert!([4, 5].iter().all(|tag| a.wire.trail().contains(tag)));
    long.iter().for_each(|name| cluster.delete(name));
    assert_eq!(a.files(), ["k8s_taken.toml"]);
}

#[test]
fn it_is_unloaded_before_it_goes_when_kubernetes_deletes_its_states_first() {
    let cluster = Cluster::start();
    cluster.start_controllers("garbagecollector,namespace");
    let [a] = cluster.nodes(["a"]);
    cluster.namespace("shop", true);
    let object = config_map_of(&cluster, "shop", &paths::fixture("guard"));
    cluster.run(
        "shop/app",
        &guard(1).with(json!({ "byteCode": object, "programs": [{ "name": "guard_xdp" }] })),
    );
    cluster.run("app", &guard(1));

    let daemon = a.daemon.borrow().as_ref().unwrap().process();
    daemon.signal(nix::sys::signal::SIGSTOP);
    cluster
        .kubectl(
            "delete --wait=false --cascade=foreground clusterbpfapplication/app namespace/shop",
        )
        .succeeds();
    // The garbage collector may let the owner go first, and then spares a State that does not block it.
    cluster.kubectl("delete --wait=false clusterbpfapplicationstates --all").succeeds();
    eventually("the States are on their way out", || {
        ["app", "shop/app"]
            .iter()
            .all(|it| cluster.state(&a, it)["metadata"]["deletionTimestamp"].is_string())
    });
    throughout(QUIET / 2, "both stay", || {
        ["app", "shop/app"].iter().all(|it| !cluster.api.get(&path_of(it)).is_null())
    });
    daemon.signal(nix::sys::signal::SIGCONT);
    eventually("both have gone", || {
        ["app", "shop/app"].iter().all(|it| cluster.api.get(&path_of(it)).is_null())
    });
    assert!(a.wire.is_bare() && a.files().is_empty());
}
