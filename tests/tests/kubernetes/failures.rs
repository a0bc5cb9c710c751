//! What goes wrong is reported in full, and changes nothing.

use super::*;

#[test]
fn a_bad_change_is_reported_and_the_last_good_version_stays() {
    let cluster = Cluster::start();
    let [a] = cluster.nodes(["a"]);
    cluster.run("app", &guard(1));
    cluster.declare(
        "app",
        &guard(2).with(json!({ "byteCode": { "path": paths::fixture("guard_broken") } })),
    );
    cluster.until("app", "Error", &["failed on a", "invalid mem access"]);
    let state = cluster.until_on(&a, "app", "Error", &["guard_xdp", "invalid mem access"]);
    assert_eq!(
        (&state["appLoadStatus"], &state["runningGeneration"]),
        (&json!("LoadError"), &json!(1))
    );
    assert_eq!(state["programs"][0]["programId"], a.wire.attachment().program);
    cluster
        .kubectl("events --for clusterbpfapplication/app")
        .succeeds()
        .says(&["Warning", "failed on a"]);
    cluster.kubectl("wait --for=condition=Success --timeout=0 clusterbpfapplication/app").fails();

    let program =
        |fields: Value| json!({ "programs": [json!({ "name": "guard_xdp" }).with(fields)] });
    let selecting = |selector: Value| {
        program(json!({ "xdp": { "links": [{ "interfaceSelector": selector }] } }))
    };
    let discovery = |config: Value| selecting(json!({ "interfacesDiscoveryConfig": config }));
    let config_map = |name: &str| json!({ "byteCode": { "configMap": { "namespace": "default", "name": name, "key": "o" } } });
    for (change, words) in [
        (json!({ "globalData": { "port": [300] } }), "globalData port is neither"),
        (json!({ "globalData": { "port": [1] } }), "port"),
        (json!({ "globalData": { "tag": [1] } }), "both globals and globalData"),
        (json!({ "globals": { "a\"\n[b]": 1 } }), "no global"),
        (json!({ "byteCode": null }), "no object is named"),
        (json!({ "byteCode": { "path": "guard.o" } }), "not absolute"),
        (
            json!({ "kernelMappings": [{ "regexp": "(", "byteCode": { "path": "/a" } }] }),
            "invalid regex",
        ),
        (config_map("absent"), "no ConfigMap default/absent"),
        (config_map("a,b=c"), "cannot name a ConfigMap"),
        (json!({ "programs": [{ "name": "guard_xdp" }, { "name": "guard_xdp" }] }), "listed twice"),
        (json!({ "programs": [{ "name": "absent" }] }), "it has: "),
        (program(json!({ "type": "XPD" })), "\"XPD\" is no type"),
        (program(json!({ "type": "TC", "xdp": {} })), "its block is `xdp`"),
        (selecting(json!({ "primaryNodeInterface": false })), "selects nothing"),
        (discovery(json!({ "allowedInterfaces": ["wan0"] })), "interfaceAutoDiscovery: true"),
        (
            discovery(json!({ "interfaceAutoDiscovery": true, "allowedInterfaces": ["/(/"] })),
            "invalid regex",
        ),
    ] {
        cluster.declare("app", &guard(2).with(change));
        assert_eq!(cluster.until_on(&a, "app", "Error", &[words])["runningGeneration"], 1);
        assert_eq!(a.wire.trail(), [1], "{words}");
    }
    cluster.run("app", &guard(2));
    assert_eq!(a.wire.trail(), [2]);
    assert_eq!(a.files().len(), 3, "the refused versions left files: {:?}", a.files());

    // One that cannot even be parsed is no trouble to the others, in a watch or in a list.
    let deep = (0..200).fold(json!(1), |inner, _| json!({ "a": inner }));
    cluster
        .apply(json!({
            "apiVersion": "bpfman.io/v1alpha1", "kind": "ClusterBpfApplication",
            "metadata": { "name": "deep" }, "spec": guard(0).with(json!({ "globals": deep })),
        }))
        .succeeds();
    cluster.kubectl("wait --for=condition=Error clusterbpfapplication/deep").succeeds();
    a.kill_sync();
    a.start_sync();
    cluster.run("app", &guard(4));
    cluster.kubectl("describe clusterbpfapplicationstates").says(&["nested too deeply"]);
    cluster.kubectl("delete clusterbpfapplication/deep").succeeds();

    // Scenario 29: what never loaded can be deleted.
    for change in
        [json!({ "byteCode": { "path": paths::fixture("guard_broken") } }), config_map("absent")]
    {
        cluster.declare("never", &guard(3).with(change));
        cluster.until("never", "Error", &[]);
        cluster.delete("never");
        assert_eq!(a.files().len(), 3);
    }
}

/// Scenario 30.
#[test]
fn a_failure_after_success_changes_the_condition() {
    let cluster = Cluster::start();
    let [_a, b] = cluster.nodes(["a", "b"]);
    cluster.run("app", &guard(1));

    let daemon = b.daemon.borrow().as_ref().unwrap().process();
    daemon.signal(nix::sys::signal::SIGSTOP);
    b.wire.detach();
    let foreign =
        format!("xdpgeneric obj {} program guard_xdp", paths::fixture("guard_v2").display());
    ip(&format!("-n b link set wan0 {foreign}"));
    daemon.signal(nix::sys::signal::SIGCONT);
    let status = cluster.until("app", "Error", &["failed on b", "wan0"]);
    assert_eq!((&status["nodes"]["ready"], &status["nodes"]["failed"]), (&json!(1), &json!(1)));
    assert_eq!(
        cluster.until_on(&b, "app", "Error", &[]).links("guard_xdp")[0]["linkStatus"],
        "AttachError"
    );
    ip("-n b link set wan0 xdpgeneric off");
    cluster.until("app", "Success", &[]);
    assert!(b.wire.blocks());

    ip("-n b link set wan0 down name lan0");
    cluster.until("app", "Pending", &["b: no interface wan0"]);
    ip("-n b link set lan0 name wan0 up");
    cluster.until("app", "Success", &[]);

    // Only the daemon can say that a generation runs.
    b.daemon.take();
    cluster.declare("app", &guard(2));
    cluster.until("app", "Error", &["b: cannot reach bpfappd"]);
    assert_eq!((b.http("/readyz").unwrap().0, b.http("/healthz").unwrap().0), (503, 200));
    b.start_daemon();
    cluster.until("app", "Success", &[]);
    assert_eq!(Wire::open(Some("b"), "wan0", "peer-b").trail(), [2]);
}
