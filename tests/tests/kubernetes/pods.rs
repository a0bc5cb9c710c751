//! Links in pods, and the applications of tenants.

use super::*;

fn web(namespace: &str) -> Value {
    json!({ "namespace": namespace, "pods": { "matchLabels": { "app": "web" } } })
}

fn in_pods(namespace: &str, fields: Value) -> Value {
    let link = on("eth0").with(json!({ "networkNamespaces": web(namespace) })).with(fields);
    json!({ "programs": [{ "name": "guard_xdp", "xdp": { "links": [link] } }] })
}

#[test]
fn network_programs_follow_pods_whatever_is_wrong_with_another_or_with_a_change() {
    let cluster = Cluster::start();
    let [a, b] = cluster.nodes(["a", "b"]);
    let slice = Cgroup::slice();
    ["shop", "bank"].into_iter().for_each(|name| cluster.namespace(name, false));
    let schedule = |node, name| Pod::schedule(&cluster, &slice, node, name, "web", false);
    let spec = guard(1).with(in_pods("shop", json!({})));
    let mut slow = schedule(&a, "shop/slow");
    let (mut first, mut elsewhere, mut other) =
        (schedule(&a, "shop/first"), schedule(&b, "shop/far"), schedule(&a, "bank/other"));
    let wires = [first.run(), elsewhere.run(), other.run()];
    cluster.run("app", &spec);
    wires[..2].iter().for_each(|wire| wire.until_trail(&[1]));
    assert!(wires[2].is_bare());
    let listed = || {
        let links = Report(cluster.state(&a, "app")["status"].take()).links("guard_xdp");
        links
            .iter()
            .map(|it| format!("{} {}", it["pod"], it["linkStatus"]).replace('"', ""))
            .collect::<Vec<_>>()
    };
    eventually("the State has the pods", || {
        listed() == ["shop/first Attached", "shop/slow NotAttached"]
    });

    // The daemon knows the pod already, and waits for no report of its sandbox.
    let wire = slow.network();
    slow.start("main");
    wire.until_trail(&[1]);
    slow.delete();
    first.label("db");
    wires[0].until_trail(&[]);
    eventually("the State has none", || listed().is_empty());

    ip(&format!(
        "-n first link set eth0 xdpgeneric obj {} program guard_xdp",
        paths::fixture("guard_v2").display()
    ));
    first.label("web");
    cluster.until("app", "Error", &["pod shop/first:eth0"]);
    let mut second = schedule(&a, "shop/second");
    second.run().until_trail(&[1]);
    first.delete();
    cluster.until("app", "Success", &[]);

    let mut later = Vec::new();
    for (name, change) in [
        ("shop/third", json!({ "path": paths::fixture("guard_broken") })),
        ("shop/fourth", json!({ "path": "relative" })),
    ] {
        cluster.declare("app", &spec.with(json!({ "byteCode": change })));
        cluster.until_on(&a, "app", "Error", &[]);
        a.kill_sync();
        a.start_sync();
        a.until_ready();
        let mut pod = schedule(&a, name);
        pod.run().until_trail(&[1]);
        later.push(pod);
    }
    cluster.until("app", "Error", &["not absolute"]);
}

#[test]
fn uprobes_follow_containers_and_cgroup_hooks_pods() {
    let cluster = Cluster::start();
    let [a] = cluster.nodes(["a"]);
    let slice = Cgroup::slice();
    cluster.namespace("shop", false);
    let mut pod = Pod::schedule(&cluster, &slice, &a, "shop/web", "web", false);
    let _wire = pod.network();
    ["main", "side"].into_iter().for_each(|name| pod.start(name));
    pod.report();
    let application = |fixture, globals, program| json!({ "nodeSelector": {}, "byteCode": { "path": paths::fixture(fixture) }, "globals": globals, "programs": [program] });
    let link = json!({ "target": "libc", "function": "getsid", "containers": web("").with(json!({ "containerNames": ["main"] })) });
    cluster.run(
        "probe",
        &application(
            "probes",
            json!({}),
            json!({ "name": "on_call", "uprobe": { "links": [link] } }),
        ),
    );
    let events = a.map("probe", "events");
    for value in [1, 2] {
        eventually("it fires", || {
            pod.process("main").call(value);
            events.number(1) == u64::from(value)
        });
        pod.process("side").call(9);
        assert_eq!(events.number(1), u64::from(value));
        pod.start("main");
        pod.report();
    }
    eventually("the State names the container", || {
        let links = cluster.until_on(&a, "probe", "Success", &[]).links("on_call");
        let expected = json!({ "pod": "shop/web", "container": "main", "target": "libc", "function": "getsid" });
        links.first().is_some_and(|link| links == [link.with(expected)])
    });

    let open_socket = "exec 3<>/dev/udp/198.18.0.1/9";
    assert!(pod.can(open_socket));
    let program = json!({ "name": "on_socket", "cgroup": { "links": [{ "pods": web("shop") }] } });
    cluster.run("sockets", &application("cgroup", json!({ "verdict": 0 }), program));
    assert!(!pod.can(open_socket) && slice.child("other").can(open_socket));
    assert_eq!(
        cluster.until_on(&a, "sockets", "Success", &[]).links("on_socket")[0]["pod"],
        "shop/web"
    );
}

#[test]
fn a_tenant_needs_the_label_and_reaches_only_its_own_pods() {
    let cluster = Cluster::start();
    let [a] = cluster.nodes(["a"]);
    let slice = Cgroup::slice();
    cluster.namespace("shop", false);
    cluster.namespace("bank", true);
    let [mut own, mut other] = ["shop/own", "bank/other"]
        .map(|name| Pod::schedule(&cluster, &slice, &a, name, "web", false));
    let (wire, others_wire) = (own.run(), other.run());
    let mut on_host = Pod::schedule(&cluster, &slice, &a, "shop/host", "web", true);
    on_host.start("main");
    on_host.report();
    let [object, others_object] =
        ["shop", "bank"].map(|it| config_map_of(&cluster, it, &paths::fixture("guard")));
    let links = json!({ "priority": 0, "interfaceSelector": { "interfaces": ["/^(eth|wan)0$/"] } });
    let spec = guard(2).with(in_pods("", links)).with(json!({ "byteCode": object }));
    cluster.declare("shop/app", &spec);
    cluster.until("shop/app", "Error", &["lacks the label bpfapp.org/applications=allowed"]);
    cluster.until_on(&a, "shop/app", "Error", &["lacks the label"]);
    assert!(wire.is_bare());
    assert_eq!(
        cluster.api.list("/apis/rbac.authorization.k8s.io/v1/namespaces/shop/roles").len(),
        0
    );

    cluster.kubectl("label namespace shop bpfapp.org/applications=allowed").succeeds();
    let state = cluster.until_on(&a, "shop/app", "Success", &["pod shop/host is left out"]);
    assert_eq!(state.links("guard_xdp")[0]["priority"], 0);
    assert!(wire.trail() == [2] && others_wire.is_bare() && a.wire.is_bare());

    // One name in three places; the cluster's runs first, and may have the host through a pod.
    cluster.run(
        "bank/app",
        &guard(3).with(in_pods("bank", json!({}))).with(json!({ "byteCode": others_object })),
    );
    on_host.label("host");
    eventually("the node has heard", || {
        !cluster.until_on(&a, "shop/app", "Success", &[]).message().contains("left out")
    });
    let mut both = in_pods("", json!({}));
    let host = json!({ "networkNamespaces": { "pods": { "matchLabels": { "app": "host" } } } });
    both["programs"][0]["xdp"]["links"].as_array_mut().unwrap().push(on("wan0").with(host));
    cluster.run("app", &guard(1).with(both));
    assert_eq!(
        [wire.trail(), others_wire.trail(), a.wire.trail()],
        [vec![1, 2], vec![1, 3], vec![1]]
    );

    let program = |block: &str, link: Value| json!({ "programs": [{ "name": "guard_xdp", block: { "links": [link] } }] });
    let secret = json!({ "url": "example.com/a:1", "imagePullSecret": { "namespace": "bank", "name": "key" } });
    for (change, words) in [
        (program("xdp", on("wan0")), "cannot attach to the node"),
        (program("cgroup", json!({ "path": "/" })), "cannot attach to the node"),
        (
            program("uprobe", json!({ "target": "libc", "function": "getsid" })),
            "cannot attach to the node",
        ),
        (program("other", on("wan0")), "of type other"),
        (program("tracepoint", json!({})), "of type tracepoint"),
        (in_pods("bank", json!({})), "pods of namespace bank"),
        (json!({ "byteCode": { "path": paths::fixture("guard") } }), "a file of the node"),
        (json!({ "byteCode": others_object }), "cannot use ConfigMap bank/guard"),
        (json!({ "byteCode": { "image": secret } }), "cannot use Secret bank/key"),
        (json!({ "csi": { "allowedNamespaces": ["bank"] } }), "cannot let bank"),
    ] {
        cluster.declare("shop/app", &spec.with(change));
        cluster.until_on(&a, "shop/app", "Error", &[words]);
    }
    for name in ["app", "bank/app"] {
        cluster.api.patch(&path_of(name), &json!({ "metadata": { "labels": { "a": "b" } } }));
    }
    cluster.declare(
        "shop/app",
        &spec.with(json!({ "mapOwnerSelector": { "matchLabels": { "a": "b" } } })),
    );
    cluster.until_on(&a, "shop/app", "Pending", &["matches no application"]);
    assert_eq!(wire.trail(), [1, 2]);

    cluster.kubectl("label namespace shop bpfapp.org/applications-").succeeds();
    wire.until_trail(&[1]);
}

#[test]
fn the_counter_example_counts_a_pods_packets() {
    let cluster = Cluster::start();
    let [a] = cluster.nodes(["a"]);
    let slice = Cgroup::slice();
    cluster.namespace("shop", true);
    let mut pod = Pod::schedule(&cluster, &slice, &a, "shop/web", "web", false);
    let wire = pod.run();
    apply_example(&cluster, "shop", "counter");
    cluster.until("shop/counter", "Success", &[]);
    (0..3).for_each(|_| wire.send(OPEN));
    eventually("they are counted", || a.map("shop/counter", "tc_traffic").number(0) == 3);
}
