//! Which nodes get an application.

use super::*;

#[test]
fn labels_taints_cordons_and_kernels_decide() {
    let cluster = Cluster::start();
    let nodes = cluster.nodes(["a", "b", "c"]);
    let [a, b, c] = &nodes;
    let label =
        |node: &Node, zone: &str| node.patch(json!({ "metadata": { "labels": { "zone": zone } } }));
    let taint = |node: &Node, key: &str| {
        node.patch(json!({ "spec": { "taints": [{ "key": key, "effect": "NoSchedule" }] } }))
    };
    let selector =
        json!({ "matchExpressions": [{ "key": "zone", "operator": "NotIn", "values": ["out"] }] });
    let spec = |tag| guard(tag).with(json!({ "nodeSelector": selector }));
    taint(a, "node-role.kubernetes.io/control-plane");
    label(b, "out");
    taint(c, "team");
    // It has no sync at all.
    cluster.api.create("/api/v1/nodes", &json!({ "metadata": { "name": "silent" } }));
    std::thread::sleep(QUIET / 4);
    let counts = &cluster.run("app", &spec(1))["nodes"];
    assert_eq!(
        *counts,
        json!({ "selected": 3, "ready": 1, "pending": 0, "failed": 0, "skipped": 2 })
    );
    assert_eq!(cluster.until_on(b, "app", "Success", &[])["appLoadStatus"], "NotSelected");
    assert_eq!(cluster.until_on(c, "app", "Success", &["taint team"])["appLoadStatus"], "Held");
    assert_eq!(trails(&nodes), [vec![1], vec![], vec![]]);

    label(b, "in");
    b.wire.until_trail(&[1]);
    cluster.run(
        "app",
        &spec(2).with(json!({ "tolerations": [{ "key": "team", "operator": "Exists" }] })),
    );
    assert_eq!(trails(&nodes), [[2]; 3]);

    // What is placed stays, and is kept up to date, across a restart too.
    a.patch(json!({ "spec": { "unschedulable": true } }));
    a.kill_sync();
    cluster.run("app", &spec(3));
    a.start_sync();
    nodes.iter().for_each(|node| node.wire.until_trail(&[3]));
    label(a, "out");
    a.wire.until_trail(&[]);

    let kernel = |node: &Node, release: &str| {
        node.patch(json!({ "status": { "nodeInfo": { "kernelVersion": release } } }))
    };
    kernel(b, "1.2.3-cloud+");
    kernel(c, "9.9.9");
    files::copy(paths::fixture("guard_v2"), "/run/objects/1.5.0.o");
    let mappings = json!([
        { "literal": "1.2.3-cloud", "byteCode": { "path": paths::fixture("guard") } },
        { "regexp": "^1\\.", "byteCode": { "path": "/run/objects/${KERNEL_XYZ}.o" } },
    ]);
    cluster.run(
        "app",
        &spec(0).with(json!({ "globals": null, "byteCode": null, "kernelMappings": mappings })),
    );
    assert_eq!(b.wire.trail(), [1]);
    assert_eq!(
        cluster.until_on(c, "app", "Success", &["9.9.9"])["appLoadStatus"],
        "NoKernelMapping"
    );
    assert!(c.wire.is_bare());
    kernel(b, "1.5.0-2");
    b.wire.until_trail(&[2]);
}

#[test]
fn nodes_that_are_cordoned_or_dead_make_no_false_success() {
    let cluster = Cluster::start();
    let nodes = cluster.nodes(["a", "b"]);
    cluster.run("app", &guard(1));
    nodes.iter().for_each(|node| node.patch(json!({ "spec": { "unschedulable": true } })));
    let mut watch = cluster.api.watch(&collection_of("app").0);
    let mut outcome_of = |generation: i64| {
        let condition = |event: &Value| event["object"]["status"]["conditions"][0].clone();
        condition(&watch.until(|event| {
            condition(event)["observedGeneration"] == generation
                && condition(event)["type"] != "Pending"
        }))
    };
    cluster.declare("app", &guard(2).with(broken()));
    assert_eq!(outcome_of(2)["type"], "Error");

    nodes.iter().for_each(|node| drop(cluster.until_on(node, "app", "Error", &[])));
    nodes.iter().for_each(|node| set_ready(node, "Unknown"));
    std::thread::sleep(QUIET);
    assert_eq!(cluster.until("app", "Error", &["invalid mem access"])["nodes"]["failed"], 2);

    set_ready(&nodes[0], "True");
    nodes.iter().for_each(Node::kill_sync);
    cluster.declare("app", &guard(3));
    assert_eq!(outcome_of(3)["type"], "Error");
    cluster.until("app", "Error", &["no node is known to run it", "a, b"]);
    nodes[0].start_sync();
    cluster.until("app", "Success", &["1 of 2"]);
    cluster.delete("app");
}

#[test]
fn the_kernel_that_a_node_reported_before_its_reboot_chooses_nothing() {
    let cluster = Cluster::start();
    let [a] = cluster.nodes(["a"]);
    let read = |name| std::fs::read_to_string(format!("/proc/sys/kernel/{name}")).unwrap();
    let (release, boot) = (read("osrelease"), read("random/boot_id"));
    let report = |release: &str, boot: &str| {
        let info = json!({ "kernelVersion": release.trim(), "bootID": boot.trim() });
        a.patch(json!({ "status": { "nodeInfo": info } }));
    };
    let mapping = |release: &str, fixture| json!({ "literal": release.trim(), "byteCode": { "path": paths::fixture(fixture) } });
    let mappings = [mapping("1.0.0", "guard"), mapping(&release, "guard_v2")];
    let mapped = json!({ "globals": null, "byteCode": null, "kernelMappings": mappings });
    cluster.run("app", &guard(0).with(mapped));
    for stale in ["1.0.0", "2.0.0"] {
        report(stale, "an-earlier-boot");
        cluster.until_on(&a, "app", "Pending", &[stale, "earlier boot"]);
        assert_eq!(a.wire.trail(), [2]);
    }
    cluster.run("portable", &guard(3));
    report(&release, "an-earlier-boot");
    cluster.until("app", "Success", &[]);
    report("1.0.0", &boot);
    a.wire.until_trail(&[1, 3]);
}
