//! Where links go on a node.

use super::*;

fn program(name: &str, block: &str, links: Value) -> Value {
    json!({ "programs": [{ "name": name, block: { "links": links } }] })
}

#[test]
fn interfaces_are_discovered_and_programs_keep_their_order() {
    let cluster = Cluster::start();
    let [a] = cluster.nodes(["a"]);
    let config = json!({ "interfaceAutoDiscovery": true, "allowedInterfaces": [" /^veth/ ", "wan*"], "excludeInterfaces": ["veth9"] });
    let links = json!([{ "interfaceSelector": { "interfacesDiscoveryConfig": config } }]);
    cluster.run("found", &guard(1).with(program("guard_xdp", "xdp", links)));
    assert_eq!(cluster.until_on(&a, "found", "Success", &[]).links("guard_xdp"), [Value::Null; 0]);
    let on_node = |name: &str| {
        ip(&format!("link add peer-{name} up type veth peer name {name} netns a"));
        ip(&format!("-n a link set {name} up"));
        Wire::open(Some("a"), name, &format!("peer-{name}"))
    };
    let (excluded, own) = (on_node("veth9"), on_node("veth0"));
    ip("netns add blue");
    Wire::in_namespace("blue", "veth1").until_trail(&[1]);
    own.until_trail(&[1]);
    assert!(excluded.is_bare() && a.wire.is_bare());
    eventually("the State lists both", || {
        let links = cluster.until_on(&a, "found", "Success", &[]).links("guard_xdp");
        let places = links.iter().map(|link| json!([link["interfaceName"], link["netnsPath"]]));
        places.eq([json!(["veth0", null]), json!(["veth1", "/run/netns/blue"])])
    });
    cluster.delete("found");

    // The fixture's verdict is OK, which ends a chain unless a link says otherwise.
    let wire = a.wire.at(Hook::Ingress);
    let tc = |tag, block, fields| {
        let link = on("wan0").with(json!({ "direction": "Ingress" })).with(fields);
        guard(tag).with(program("guard_tc", block, json!([link, link])))
    };
    cluster.run("last", &tc(1, "tcx", json!({})));
    cluster.run("first", &tc(2, "tc", json!({ "priority": 0 })));
    assert_eq!(wire.trail(), [2]);
    cluster.run(
        "first",
        &tc(2, "tc", json!({ "priority": 0, "proceedOn": ["UnSpec", "OK", "DispatcherReturn"] })),
    );
    assert_eq!(wire.trail(), [2, 1]);
    let links = cluster.until_on(&a, "first", "Success", &[]).links("guard_tc");
    let expected = json!({ "direction": "Ingress", "priority": 0, "proceedOn": ["UnSpec", "OK"] });
    assert_eq!(links, [links[0].with(expected)]);
    assert_eq!(cluster.until_on(&a, "last", "Success", &[])["programs"][0]["type"], "TCX");

    // The Node's address decides, and the default route does not.
    ip("-n a address add 192.0.2.7 dev veth0");
    let address = |address: &str| {
        a.patch(
            json!({ "status": { "addresses": [{ "type": "InternalIP", "address": address }] } }),
        )
    };
    let passes = a.metric("reconciles_total");
    address("192.0.2.7");
    let primary = json!([{ "interfaceSelector": { "primaryNodeInterface": true } }]);
    eventually("the node has heard", || a.metric("reconciles_total") > passes);
    cluster.run("primary", &guard(3).with(program("guard_xdp", "xdp", primary)));
    assert_eq!(own.trail(), [3]);
    address("192.0.2.8");
    cluster.until("primary", "Error", &["no interface has an InternalIP"]);
    assert_eq!(own.trail(), [3]);
}

#[test]
fn tracers_and_other_hooks_fire() {
    let cluster = Cluster::start();
    let [a] = cluster.nodes(["a"]);
    let tracer = |fixture, programs| {
        let globals = json!({ "thread": nix::unistd::gettid().as_raw() });
        guard(0)
            .with(json!({ "byteCode": { "path": paths::fixture(fixture) }, "globals": globals }))
            .with(programs)
    };
    let link = |application, program| {
        cluster.until_on(&a, application, "Success", &[]).links(program).remove(0)
    };
    let fired = |application| a.map(application, "events").number(0);

    cluster.run(
        "point",
        &tracer(
            "probes",
            program("on_syscall", "tracepoint", json!([{ "name": "syscalls/sys_enter_getpgid" }])),
        ),
    );
    cluster.run(
        "raw",
        &tracer("kernel_hooks", program("on_raw", "other", json!([{ "name": "sys_enter" }]))),
    );
    nix::unistd::getpgid(None).unwrap();
    assert_eq!([fired("point"), fired("raw")], [1, 1]);
    assert_eq!(link("point", "on_syscall")["name"], "syscalls/sys_enter_getpgid");
    assert_eq!(link("raw", "on_raw")["target"], "sys_enter");

    let binary = cluster.path("callee");
    Callee::install(&binary);
    let [mut watched, mut other] = [(); 2].map(|()| Callee::start(&binary));
    let probe =
        json!({ "target": binary, "function": "probed_a", "offset": 0, "pid": watched.pid() });
    for (name, block, value) in [("on_call", "uprobe", 5), ("on_return", "uretprobe", 10)] {
        cluster.run(
            block,
            &tracer("probes", program(name, block, json!([probe])))
                .with(json!({ "globals": null })),
        );
        watched.call(5);
        other.call(6);
        assert_eq!((fired(block), a.map(block, "events").number(1)), (1, value));
        let found = link(block, name);
        assert_eq!(found.with(probe.clone()), found);
    }
}
