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
