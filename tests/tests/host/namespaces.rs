//! Interfaces in other network namespaces.

use bpfapp_tests::{Hook::*, *};

/// With no audit to fall back on, only events can keep the links right.
fn start() -> Rig {
    Rig::start_with("audit_interval = 3600")
}

fn guard_in(namespace: &str, hook: Hook) -> App {
    App::guard(hook, "eth0").with(format!("netns = '{namespace}'"))
}

fn add(namespace: &str) -> Wire {
    ip(&format!("netns add {namespace}"));
    Wire::in_namespace(namespace, "eth0")
}

/// A veth goes with the namespace of either end, which shows that nothing holds that namespace.
fn delete_and_see_it_die(namespace: &str) {
    ip(&format!("netns del {namespace}"));
    eventually("the namespace is dead", || !kernel::has_interface(&format!("peer-{namespace}")));
}

#[test]
fn a_namespace_is_given_by_name_or_path_and_others_are_untouched() {
    let rig = start();
    let (home, blue, red) = (Wire::new("eth0"), add("blue"), add("red"));
    let status = rig.run("a", guard_in("blue", Xdp));
    assert_eq!(status.targets("attached"), ["blue:eth0"]);
    rig.run("b", guard_in("/run/netns/red", Xdp).tag(2));
    assert_eq!([home.trail(), blue.trail(), red.trail()], [&[][..], &[1], &[2]]);
}

#[test]
fn two_names_for_one_namespace_lead_to_one_hook() {
    let rig = start();
    let blue = add("blue");
    let process = within("blue", || Callee::start(&paths::program("bpfapp-callee")));
    rig.run("a", guard_in("blue", Xdp));
    rig.run("b", guard_in(&format!("/proc/{}/ns/net", process.pid()), Xdp).tag(2));
    assert_eq!(blue.trail(), [1, 2]);
}

fn a_namespace_is_followed_as_it_appears_dies_and_returns(hook: Hook) {
    let rig = start();
    rig.submit("app", guard_in("blue", hook)).is("waiting").says(&["blue"]);
    for _ in 0..2 {
        add("blue").at(hook).until_trail(&[1]);
        rig.until("app", "ready");
        delete_and_see_it_die("blue");
        rig.until("app", "waiting").is_enforced(false);
    }
    rig.delete("app");
    assert_eq!(rig.pins(), [""; 0]);
}

on_xdp_and_tc!(a_namespace_is_followed_as_it_appears_dies_and_returns);

#[test]
fn a_namespace_named_by_a_process_dies_with_it() {
    let rig = start();
    let wire = add("blue");
    let process = within("blue", || Callee::start(&paths::program("bpfapp-callee")));
    rig.run("app", guard_in(&format!("/proc/{}/ns/net", process.pid()), Xdp));
    assert!(wire.blocks());
    drop(wire);
    ip("netns del blue");
    drop(process);
    eventually("the namespace is dead", || !kernel::has_interface("peer-blue"));
    rig.until("app", "waiting");
}

#[test]
fn a_namespace_that_died_while_the_daemon_was_down_does_not_hinder_removal() {
    let rig = start();
    drop(add("blue"));
    rig.run(
        "app",
        guard_in("blue", Xdp).link("guard_tc", Egress.on("eth0")).with("netns = 'blue'"),
    );
    rig.kill_daemon();
    delete_and_see_it_die("blue");
    rig.start_daemon();
    rig.until("app", "waiting");
    rig.delete("app");
    assert_eq!(rig.pins(), [""; 0]);
}

#[test]
fn links_in_a_namespace_are_adopted() {
    let rig = start();
    let wire = add("blue");
    rig.run("app", guard_in("blue", Xdp));
    let attachment = wire.attachment();
    rig.restart_daemon();
    rig.ctl("reload").succeeds();
    assert_eq!(wire.attachment(), attachment);
}

fn an_interface_that_moves_gets_the_programs_of_its_new_namespace(hook: Hook) {
    let rig = start();
    drop(Wire::new("eth0"));
    ip("netns add blue");
    within("blue", || {});
    rig.run("home", App::guard(hook, "eth0"));
    rig.submit("away", guard_in("blue", hook).tag(2)).is("waiting");

    ip("link set eth0 netns blue up");
    Wire::open(Some("blue"), "eth0", "peer-eth0").at(hook).until_trail(&[2]);
    rig.until("home", "waiting");

    ip(&format!("-n blue link set eth0 netns {} up", rig.daemon().0));
    Wire::open(None, "eth0", "peer-eth0").at(hook).until_trail(&[1]);
    rig.until("away", "waiting");
}

on_xdp_and_tc!(an_interface_that_moves_gets_the_programs_of_its_new_namespace);

#[test]
fn a_path_that_is_no_namespace_disturbs_nothing() {
    let rig = start();
    let wire = Wire::new("eth0");
    nix::unistd::mkfifo(&rig.scratch("fifo"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    rig.write_scratch("file", "junk");
    for path in [rig.scratch("fifo"), rig.scratch("file"), "/proc/self/ns/mnt".into()] {
        let path = path.to_str().unwrap();
        rig.submit("app", guard_in(path, Xdp)).is_enforced(false).says(&[path]);
        assert!(wire.is_bare());
    }
}
