//! Parts of the cluster that go away.

use nix::sys::signal::{SIGCONT, SIGSTOP};

use super::*;

#[test]
fn nothing_is_detached_without_the_api_server_and_missed_changes_are_caught_up() {
    let cluster = Cluster::start();
    let nodes = cluster.nodes(["a", "b"]);
    let [a, b] = &nodes;
    for (name, tag) in [("again", 1), ("gone", 2), ("kept", 3)] {
        cluster.run(name, &guard(tag));
    }

    cluster.kill_api_server();
    a.kill_sync();
    a.start_sync();
    throughout(QUIET, "all runs", || trails(&nodes) == [[1, 2, 3]; 2]);
    assert_eq!(a.http("/readyz").unwrap().0, 503);
    a.kill_sync();
    // A reboot, with neither sync nor the API server there afterwards.
    a.daemon.take();
    nix::mount::umount2(&a.path("sys/fs/bpf"), nix::mount::MntFlags::MNT_DETACH).unwrap();
    a.wire.until_trail(&[]);
    a.start_daemon();
    a.wire.until_trail(&[1, 2, 3]);
    let hits = a.map("again", "hits");
    cluster.start_api_server();

    a.patch(json!({ "status": { "conditions": [{ "type": "Ready", "status": "Unknown" }] } }));
    ["again", "gone"].into_iter().for_each(|name| cluster.delete(name));
    cluster.run("again", &guard(4));
    assert_eq!(trails(&nodes), [vec![1, 2, 3], vec![4, 3]]);
    a.start_sync();
    a.wire.until_trail(&[4, 3]);
    assert_eq!(a.map("again", "hits").id(), hits.id(), "it was no upgrade");

    // A State that someone deletes comes back, and one of a deleted Node does not.
    let state = cluster.state(a, "kept")["metadata"].take();
    cluster
        .kubectl(&format!(
            "delete clusterbpfapplicationstate {} --wait=false",
            state["name"].as_str().unwrap()
        ))
        .succeeds();
    eventually("it is back", || {
        ![&state["uid"], &Value::Null].contains(&&cluster.state(a, "kept")["metadata"]["uid"])
    });
    b.kill_sync();
    cluster.api.delete(&path_of("kept"));
    cluster.until("kept", "Pending", &["being unloaded on b"]);
    cluster.api.delete("/api/v1/nodes/b");
    eventually("it has gone", || cluster.api.get(&path_of("kept")).is_null());
    eventually("so has its other State", || cluster.state(b, "again").is_null());
}

/// These take half a minute each, so they wait together.
#[test]
fn a_silent_node_halts_a_rollout_and_only_delays_a_deletion_and_a_dead_leader_is_replaced() {
    let cluster = Cluster::start();
    let nodes = cluster.nodes(["a", "b", "c"]);
    let staged = |tag| guard(tag).with(json!({ "rollout": { "maxUnavailable": 2 } }));
    cluster.run("app", &guard(1));
    cluster.run("gone", &guard(9));
    let standby = cluster.start_controller("standby");
    throughout(2 * QUIET, "only one leads", || !standby.log().contains("leading"));

    // The first to ask for its turn stops before it gets it.
    let leader = cluster.controller.borrow().as_ref().unwrap().process();
    let others = [1, 2].map(|at| nodes[at].sync.borrow().as_ref().unwrap().process());
    others.iter().chain([&leader]).for_each(|process| process.signal(SIGSTOP));
    cluster.declare("app", &staged(2));
    cluster.until_on(&nodes[0], "app", "Pending", &["turn"]);
    nodes[0].kill_sync();
    cluster.api.delete(&path_of("gone"));
    leader.signal(SIGCONT);
    eventually("it has its turn", || {
        cluster.state(&nodes[0], "app")["metadata"]["annotations"]["bpfapp.org/turn"].is_string()
    });
    others.iter().for_each(|process| process.signal(SIGCONT));
    eventually("one more has changed", || trails(&nodes).contains(&vec![2]));
    cluster.controller.take();

    eventually("the other leads", || standby.log().contains("leading"));
    assert!(
        !cluster.api.get(&path_of("gone")).is_null(),
        "a node that seems alive is not waited for"
    );
    cluster.until("app", "Error", &["halted by a", "silent"]);
    eventually("the deletion ends", || cluster.api.get(&path_of("gone")).is_null());
    let mut others = trails(&nodes)[1..].to_vec();
    others.sort();
    assert_eq!(others, [[1], [2]]);

    nodes[0].start_sync();
    cluster.until("app", "Success", &[]);
    assert_eq!(trails(&nodes), [[2]; 3]);
}

#[test]
fn an_application_that_was_made_anew_meanwhile_runs_until_its_replacement_does() {
    let cluster = Cluster::start();
    let [a] = cluster.nodes(["a"]);
    cluster.run("app", &guard(1));
    a.kill_sync();
    set_ready(&a, "Unknown");
    cluster.delete("app");
    cluster.declare("app", &staged(2).with(broken()));
    a.start_sync();
    cluster.until_on(&a, "app", "Pending", &["turn"]);
    assert_eq!(a.wire.trail(), [1]);
    set_ready(&a, "True");
    cluster.until("app", "Error", &["invalid mem access"]);
    assert_eq!(a.wire.trail(), [1]);

    // The maps of the one that was deleted do not stand in its way.
    cluster.run("app", &guard(2).with(json!({ "maps": { "hits": { "maxEntries": 77 } } })));
    assert_eq!((a.wire.trail(), a.map("app", "hits").max_entries()), (vec![2], 77));
}
