//! Changes that go to a few nodes at a time.

use super::*;

#[test]
fn an_object_that_the_verifier_refuses_stops_at_the_first_node() {
    let cluster = Cluster::start();
    let nodes = cluster.nodes(["a", "b", "c"]);
    let staged = |tag| guard(tag).with(json!({ "rollout": { "maxUnavailable": "34%" } }));
    cluster.run("app", &guard(1));
    cluster.declare(
        "app",
        &staged(2).with(json!({ "byteCode": { "path": paths::fixture("guard_broken") } })),
    );
    cluster.until("app", "Error", &["halted", "invalid mem access"]);
    throughout(QUIET, "one node has tried", || {
        let tried = |node: &&Node| {
            std::fs::read_to_string(node.path("etc/bpfapp/kubernetes.d/k8s_app.toml"))
                .unwrap()
                .contains("broken")
        };
        nodes.iter().filter(tried).count() == 1
    });
    assert_eq!(trails(&nodes), [[1]; 3]);

    cluster.declare("app", &staged(3));
    let mut seen = std::collections::BTreeSet::new();
    eventually("all have changed", || {
        let changed = trails(&nodes).iter().filter(|trail| **trail == [3]).count();
        seen.insert(changed);
        changed == 3
    });
    assert!(seen.contains(&1) && seen.contains(&2), "they did not go one by one: {seen:?}");
    cluster.until("app", "Success", &[]);
}

#[test]
fn a_new_application_stops_at_the_first_node_too() {
    let cluster = Cluster::start();
    let nodes = cluster.nodes(["a", "b", "c"]);
    cluster.declare("app", &staged(1).with(broken()));
    cluster.until("app", "Error", &["halted", "invalid mem access"]);
    let has_tried = |node: &&Node| node.path("etc/bpfapp/kubernetes.d/k8s_app.toml").exists();
    throughout(QUIET, "one node has tried", || nodes.iter().filter(has_tried).count() == 1);
}

#[test]
fn a_node_that_a_change_cuts_off_takes_it_back() {
    let cluster = Cluster::start();
    let nodes = cluster.nodes(["a", "b"]);
    apply_example(&cluster, "bpfapp", "firewall");
    cluster.until("firewall", "Success", &[]);
    let is_reached = |node: &Node| {
        let ping = format!("-c1 -W0.3 -I {ADDRESS} {}", node.address);
        std::process::Command::new("ping").args(ping.split(' ')).output().unwrap().status.success()
    };

    // Once with a sync that lives through it, and once with one that is killed meanwhile.
    for (generation, prefix, is_killed) in [(2, "32", false), (3, "31", true)] {
        let block = json!({ "spec": { "globals": { "drop_ipv4": [format!("198.18.0.{}/{prefix}", 3 - generation)] } } });
        cluster.api.patch(&path_of("firewall"), &block);
        let mut cut_off = None;
        eventually("a node is cut off", || {
            cut_off = nodes.iter().find(|node| !is_reached(node));
            cut_off.is_some()
        });
        let node = cut_off.unwrap();
        if is_killed {
            node.kill_sync();
            node.start_sync();
        }
        let state = cluster.until_on(
            node,
            "firewall",
            "Error",
            &[&format!("generation {generation} is refused")],
        );
        assert_eq!(
            (&state["appLoadStatus"], &state["runningGeneration"]),
            (&json!("Refused"), &json!(1))
        );
        cluster.until("firewall", "Error", &["halted", "lost the API server"]);
        throughout(QUIET, "all are reached", || nodes.iter().all(is_reached));
    }
}

fn label(node: &Node, value: &str) {
    node.patch(json!({ "metadata": { "labels": { "guard": value } } }));
}

fn selecting(value: &str) -> Value {
    json!({ "nodeSelector": { "matchLabels": { "guard": value } } })
}

fn only_for_kernel(release: &str) -> Value {
    let mapping = json!({ "literal": release, "byteCode": guard(1)["byteCode"] });
    json!({ "byteCode": null, "kernelMappings": [mapping] })
}

/// Three nodes labelled `yes`, whose kernels are `1.0.0` to `3.0.0`.
fn labelled_nodes(cluster: &Cluster) -> [Node; 3] {
    let nodes = cluster.nodes(["a", "b", "c"]);
    for (node, kernel) in nodes.iter().zip(["1.0.0", "2.0.0", "3.0.0"]) {
        label(node, "yes");
        node.patch(json!({ "status": { "nodeInfo": { "kernelVersion": kernel } } }));
    }
    nodes
}

#[test]
fn a_change_that_unloads_waits_for_its_turn_and_a_nodes_own_labels_do_not() {
    let cluster = Cluster::start();
    let nodes = labelled_nodes(&cluster);
    nodes[2].patch(json!({ "metadata": { "labels": { "last": "yes" } } }));
    let spec = staged(1).with(selecting("yes"));
    let running = || nodes.iter().filter(|node| !node.wire.is_bare()).count();
    let only_last = json!({ "nodeSelector": { "matchLabels": { "last": "yes" } } });
    for narrower in [only_last, only_for_kernel("3.0.0")] {
        cluster.run("app", &spec);
        cluster.declare("app", &spec.with(narrower));
        for left in [2, 1] {
            eventually("one more has unloaded", || running() <= left);
            throughout(QUIET / 6, "they go one by one", || running() == left);
        }
        cluster.until("app", "Success", &["on 1 of"]);
    }

    cluster.run("app", &spec);
    cluster.controller.take();
    cluster.declare("app", &spec.with(selecting("yse")));
    nodes.iter().for_each(|node| drop(cluster.until_on(node, "app", "Pending", &["turn"])));
    label(&nodes[0], "no");
    nodes[0].wire.until_trail(&[]);
    assert_eq!(running(), 2);
}

#[test]
fn a_change_that_is_for_no_node_unloads_none_until_it_is_meant() {
    let cluster = Cluster::start();
    let nodes = labelled_nodes(&cluster);
    let spec = staged(1).with(selecting("yes"));
    for (mistake, field) in
        [(only_for_kernel("0.0.0"), "kernelMappings"), (selecting("yse"), "nodeSelector")]
    {
        cluster.run("app", &spec);
        cluster.declare("app", &spec.with(mistake));
        cluster.until("app", "Error", &["halted", field]);
        throughout(QUIET, "all still run it", || trails(&nodes) == [[1]; 3]);
    }
    cluster.declare("app", &guard(1).with(selecting("yse")));
    cluster.until("app", "Success", &["on 0 of 0"]);
    assert!(nodes.iter().all(|node| node.wire.is_bare()));
}

#[test]
fn the_node_that_holds_a_rollout_is_named_and_one_that_joins_needs_no_turn() {
    let cluster = Cluster::start();
    let _nodes = cluster.nodes(["a", "b"]);
    cluster.run("app", &staged(1));
    let links = [on("wan0"), on("absent0")];
    let programs = json!({ "programs": [{ "name": "guard_xdp", "xdp": { "links": links } }] });
    cluster.declare("app", &staged(2).with(programs));
    let status =
        cluster.until("app", "Pending", &["the rollout waits for", "no interface absent0"]);
    assert!(!status.message().contains("a, b"), "{status:?}");
    let [c] = cluster.nodes(["c"]);
    c.wire.until_trail(&[2]);

    cluster.declare("app", &staged(3).with(broken()));
    cluster.until("app", "Error", &["halted"]);
    let [d] = cluster.nodes(["d"]);
    cluster.until_on(&d, "app", "Error", &["invalid mem access"]);
    eventually("its error counts", || cluster.until("app", "Error", &[])["nodes"]["failed"] == 2);
}

#[test]
fn an_outage_takes_back_neither_a_settled_change_nor_one_that_never_ran() {
    let cluster = Cluster::start();
    let [a] = cluster.nodes(["a"]);
    files::put(a.path("etc/bpfapp/apps.d/k8s_renamed.d/own.toml"), "description = 'mine'");
    cluster.run("refused", &staged(1));
    cluster.run("renamed", &staged(2));
    cluster.declare("refused", &staged(3).with(broken()));
    cluster.until("refused", "Error", &["invalid mem access"]);

    cluster.kill_api_server();
    restart_sync(&a);
    throughout(Duration::from_secs(13), "both run", || a.wire.trail() == [1, 2]);
    a.kill_sync();
    cluster.start_api_server();
    a.start_sync();
    a.until_ready();
    std::thread::sleep(QUIET);
    cluster.until_on(&a, "refused", "Error", &["invalid mem access"]);
    assert_eq!(cluster.until_on(&a, "renamed", "Success", &[])["runningGeneration"], 1);

    // As a crash in the middle of a take-back leaves it.
    a.kill_sync();
    let path = a.path("etc/bpfapp/kubernetes.d/k8s_renamed.files/record.json");
    let record: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    files::put(&path, record.with(json!({ "refused": true, "trial": {} })).to_string());
    a.start_sync();
    a.wire.until_trail(&[1]);
    cluster.until_on(&a, "renamed", "Error", &["is refused"]);
}

/// A change from which only a revert leads back.
fn resized() -> Value {
    json!({ "maps": { "hits": { "maxEntries": 77, "onChange": "Recreate" } } })
}

#[test]
fn a_take_back_waits_for_a_daemon_that_is_down() {
    let cluster = Cluster::start();
    let [a] = cluster.nodes(["a"]);
    cluster.run("app", &staged(1));
    cluster.declare("app", &staged(2).with(resized()));
    a.wire.until_trail(&[2]);
    cluster.kill_api_server();
    std::thread::sleep(QUIET);
    a.daemon.take();
    let drop_in = a.path("etc/bpfapp/kubernetes.d/k8s_app.toml");
    eventually("the drop-in is the old one", || {
        std::fs::read_to_string(&drop_in).unwrap().contains("generation 1")
    });
    std::thread::sleep(QUIET);
    a.start_daemon();
    a.wire.until_trail(&[1]);
}

#[test]
fn a_take_back_that_the_daemon_refuses_is_reported_and_tried_again() {
    let cluster = Cluster::start();
    let [a] = cluster.nodes(["a"]);
    let object = "/run/objects/old.o";
    files::copy(paths::fixture("guard"), object);
    cluster.run("app", &staged(1).with(json!({ "byteCode": { "path": object } })));
    std::fs::remove_file(object).unwrap();
    cluster.declare("app", &staged(2).with(resized()));
    a.wire.until_trail(&[2]);
    cluster.kill_api_server();
    eventually("the daemon has refused", || a.status("app")["state"] == "degraded");
    cluster.start_api_server();
    cluster.until_on(&a, "app", "Error", &["is refused", "still runs it", object]);
    files::copy(paths::fixture("guard"), object);
    a.wire.until_trail(&[1]);
}

#[test]
fn the_last_time_and_the_highest_count_in_a_state_stop_neither_role() {
    let cluster = Cluster::start();
    let [a] = cluster.nodes(["a"]);
    cluster.run("app", &staged(1));
    a.kill_sync();
    let state = cluster.state(&a, "app")["metadata"].take();
    let path = format!(
        "{}states/{}",
        collection_of("app").0.trim_end_matches('s'),
        state["name"].as_str().unwrap()
    );
    let mut notes = state["annotations"].as_object().unwrap().keys();
    let turn = notes.find(|key| key.ends_with("turn")).unwrap();
    cluster.api.patch(
        &path,
        &json!({ "metadata": { "annotations": { turn: "2 9999-12-30T21:59:59Z" } } }),
    );
    cluster.api.patch(&format!("{path}/status"), &json!({ "status": { "updateCount": i64::MAX } }));
    cluster.declare("app", &staged(2));
    cluster.until("app", "Pending", &["has not reported"]);
    a.start_sync();
    cluster.until("app", "Success", &[]);
    assert_eq!(a.wire.trail(), [2]);
}
