//! Links to a pod, which is found in the cgroup tree under the names that the kubelet gives.

use bpfapp_tests::{Hook::*, *};

/// With no audit to fall back on, only events can keep the links right.
fn start() -> (Rig, Cgroup, String) {
    let uid = format!("{:08x}-0000-4000-8000-00000000cafe", nix::unistd::gettid().as_raw());
    (Rig::start_with("audit_interval = 3600"), Cgroup::slice(), uid)
}

fn guard_in(uid: &str, hook: Hook) -> App {
    App::guard(hook, "eth0").with(format!("pod = '{uid}'"))
}

fn network(name: &str) -> Wire {
    ip(&format!("netns add {name}"));
    Wire::in_namespace(name, "eth0")
}

/// Like a runtime's, its process joins the cgroup first, and a network some time later.
fn container(pod: &Cgroup, name: &str, netns: Option<&str>) -> (Cgroup, Callee) {
    let cgroup = pod.child(name);
    let enter = netns.map(|netns| format!("nsenter --net=/run/netns/{netns}")).unwrap_or_default();
    let program = paths::program("bpfapp-callee");
    let process = Callee::run(cgroup.shell(&format!("sleep 0.1; exec {enter} {program:?}")));
    (cgroup, process)
}

fn a_pod_is_followed_from_one_sandbox_to_the_next(hook: Hook) {
    let (rig, slice, uid) = start();
    let host = Wire::new("eth0").at(hook);
    rig.submit("app", guard_in(&uid, hook)).is("waiting").says(&["no pod", &uid]);
    let pod = slice.child(&format!("kubepods-besteffort-pod{}.slice", uid.replace('-', "_")));
    for name in ["first", "second"] {
        let wire = network(name).at(hook);
        let sandbox = container(&pod, name, Some(name));
        wire.until_trail(&[1]);
        assert_eq!(rig.until("app", "ready").targets("attached"), [format!("pod {uid}:eth0")]);
        assert!(host.is_bare());
        drop((wire, sandbox));
        ip(&format!("netns del {name}"));
        eventually("nothing holds it", || !kernel::has_interface(&format!("peer-{name}")));
        rig.until("app", "waiting");
    }
    rig.delete("app");
    assert_eq!(rig.pins(), [""; 0]);
}

on_xdp_and_tc!(a_pod_is_followed_from_one_sandbox_to_the_next);

#[test]
fn a_pod_leads_to_its_sandbox_and_never_to_the_host() {
    let (rig, slice, uid) = start();
    let (host, own, other) = (Wire::new("eth0"), network("own"), network("other"));
    let pod = slice.child(&format!("pod{uid}"));
    let _monitor = container(&pod, "monitor", None);
    rig.submit("app", guard_in(&uid, Xdp)).is("waiting").says(&["the host's network"]);
    let _sandbox = container(&pod, "sandbox", Some("own"));
    let _later = container(&pod, "later", Some("other"));
    own.until_trail(&[1]);
    let attached = own.attachment();
    rig.restart_daemon();
    rig.ctl("reload").succeeds();
    assert_eq!(own.attachment(), attached);
    assert!(host.is_bare() && other.is_bare());
}

#[test]
fn a_cgroup_hook_rules_every_container_of_its_pod() {
    const SEND: &str = "echo x >/dev/udp/127.0.0.1/4000";
    let (rig, slice, uid) = start();
    ip("link set lo up");
    let app = App::fixture("cgroup").global("verdict", 0);
    rig.submit("app", app.link("on_connect", format!("pod = '{uid}'"))).is("waiting");
    let neighbour = slice.child(&format!("pod{}", "0".repeat(32)));
    let impostor = neighbour.child(&format!("pod{uid}"));
    let pod = slice.child(&format!("pod{uid}"));
    eventually("it is filtered", || !pod.can(SEND));
    assert_eq!([pod.child("late").can(SEND), impostor.can(SEND)], [false, true]);
}

#[test]
fn a_wrong_pod_key_is_refused() {
    let (rig, _slice, uid) = start();
    rig.submit("path", guard_in("../x", Xdp)).is("failed").says(&["a pod's UID"]);
    let both = guard_in(&uid, Xdp).with("netns = 'blue'");
    rig.submit("both", both).is("failed").says(&["`netns` or `pod`"]);
}
