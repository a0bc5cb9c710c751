//! Choosing interfaces, and following them as they change.

use std::time::{Duration, Instant};

use bpfapp_tests::{Hook::*, *};

/// With no audit to fall back on, only events can keep the links right.
fn start() -> Rig {
    Rig::start_with("audit_interval = 3600")
}

#[test]
fn each_form_of_selector_attaches_to_exactly_its_matches() {
    let rig = start();
    let names = ["eth0", "eth1", "eth10", "wan0"];
    let wires = names.map(Wire::new);
    let selectors: [(&str, &[&str]); 8] = [
        ("interface = 'eth1'", &["eth1"]),
        ("interface = 'eth*'", &["eth0", "eth1", "eth10"]),
        ("interface = 'eth?'", &["eth0", "eth1"]),
        ("interface = '/^(eth|wan)0$/'", &["eth0", "wan0"]),
        ("interface = ['eth10', 'w*', 'x*']", &["eth10", "wan0"]),
        ("interface = ['eth0', 'eth?']", &["eth0", "eth1"]),
        ("interface = 'eth*', exclude = 'eth1'", &["eth0", "eth10"]),
        ("interface = '*', exclude = ['lo', 'peer-*', '/^eth1/']", &["eth0", "wan0"]),
    ];
    for (selector, chosen) in selectors {
        let status = rig.run("app", App::xdp_guard(selector));
        assert_eq!(status.targets("attached"), chosen, "{selector}");
        for (name, wire) in names.iter().zip(&wires) {
            assert_eq!(
                wire.trail().len(),
                usize::from(chosen.contains(name)),
                "{name} with {selector}"
            );
        }
    }
}

fn an_interface_is_followed_as_it_appears_goes_and_returns(hook: Hook) {
    let rig = start();
    rig.submit("app", App::guard(hook, "eth0")).is("waiting").is_enforced(false).says(&["eth0"]);
    rig.ctl("status").succeeds();
    let ids = rig.ids("app");
    for _ in 0..2 {
        Wire::new("eth0").at(hook).until_trail(&[1]);
        rig.until("app", "ready").is_enforced(true);
        ip("link del eth0");
        rig.until("app", "waiting").is_enforced(false);
    }
    assert_eq!(rig.ids("app"), ids);
}

on_xdp_and_tc!(an_interface_is_followed_as_it_appears_goes_and_returns);

fn an_interface_recreated_unseen_with_its_old_index_is_attached_again(hook: Hook) {
    let rig = start();
    let _old = Wire::new("eth0");
    rig.run("app", App::guard(hook, "eth0"));
    let index = kernel::ifindex("eth0");

    rig.stop_daemon();
    ip("link del eth0");
    ip(&format!("link add eth0 index {index} up type veth peer name far index 99"));
    ip("link set far up");
    rig.start_daemon();
    Wire::open(None, "eth0", "far").at(hook).until_trail(&[1]);
}

on_xdp_and_tc!(an_interface_recreated_unseen_with_its_old_index_is_attached_again);

fn rename(from: &str, to: &str, peer: &str) -> Wire {
    ip(&format!("link set {from} down"));
    ip(&format!("link set {from} name {to} up"));
    Wire::open(None, to, peer)
}

fn a_renamed_interface_is_judged_by_its_new_name(hook: Hook) {
    let rig = start();
    drop(Wire::new("tmp0"));
    rig.submit("app", App::guard(hook, "eth*")).is("waiting");

    let wire = rename("tmp0", "eth0", "peer-tmp0").at(hook);
    wire.until_trail(&[1]);
    let attachment = wire.attachment();

    let wire = rename("eth0", "eth1", "peer-tmp0").at(hook);
    eventually("the status has the new name", || rig.status("app").targets("attached") == ["eth1"]);
    assert_eq!(wire.attachment(), attachment);

    rename("eth1", "wan0", "peer-tmp0").at(hook).until_trail(&[]);
}

on_xdp_and_tc!(a_renamed_interface_is_judged_by_its_new_name);

#[test]
fn an_interface_that_is_down_is_attached_and_stays_so() {
    let rig = start();
    ip("link add eth0 type veth peer name far");
    rig.run("app", App::guard(Xdp, "eth0"));
    let attachments = kernel::attachments("eth0", Xdp);
    ip("link set far up");
    ip("link set eth0 up");
    let wire = Wire::open(None, "eth0", "far");
    assert!(wire.blocks());
    assert_eq!(wire.attachments(), attachments);
}

#[test]
fn a_list_waits_for_each_exact_name_and_guards_the_rest_meanwhile() {
    let rig = start();
    let eth0 = Wire::new("eth0");
    rig.submit("app", App::xdp_guard("interface = ['eth0', 'eth1']"))
        .is("waiting")
        .is_enforced(false);
    assert!(eth0.blocks());
    Wire::new("eth1").until_trail(&[1]);
    rig.until("app", "ready");
}

#[test]
fn an_optional_link_without_a_target_is_no_fault() {
    let rig = start();
    let status = rig.run("app", App::guard(Xdp, "eth0").with("optional = true")).is_enforced(true);
    assert_eq!(status.link()["state"], "skipped");
    Wire::new("eth0").until_trail(&[1]);
}

#[test]
fn events_lost_while_the_daemon_was_frozen_cause_a_rescan() {
    use nix::sys::signal::Signal;
    let rig = start();
    drop(Wire::new("noise"));
    rig.submit("app", App::guard(Xdp, "eth0")).is("waiting");

    rig.daemon().signal(Signal::SIGSTOP);
    let flood: String =
        (0..5000).map(|n| format!("link set noise mtu {}\n", 1400 + n % 2)).collect();
    rig.write_scratch("flood", flood);
    ip(&format!("-batch {}", rig.scratch("flood").display()));
    let wire = Wire::new("eth0");
    let sockets = std::fs::read_to_string("/proc/thread-self/net/netlink").unwrap();
    let drops = |socket: &str| socket.split_whitespace().nth(8)?.parse::<u32>().ok();
    assert!(sockets.lines().filter_map(drops).any(|drops| drops > 0), "none was lost: {sockets}");
    rig.daemon().signal(Signal::SIGCONT);
    wire.until_trail(&[1]);
}

#[test]
fn an_interface_that_appears_after_doctor_has_looked_is_found() {
    let rig = start();
    rig.ctl("doctor").succeeds();
    let wire = Wire::new("eth0");
    rig.run("app", App::guard(Xdp, "eth*"));
    assert!(wire.blocks());
}

fn route_by(interface: &str) {
    ip(&format!("route replace default dev {interface}"));
}

fn start_on_primary() -> (Rig, Wire, Wire) {
    let rig = start();
    let [eth0, eth1] = ["eth0", "eth1"].map(Wire::new);
    rig.submit("app", App::xdp_guard("primary = true")).is("waiting");
    route_by("eth0");
    eth0.until_trail(&[1]);
    assert!(eth1.is_bare());
    (rig, eth0, eth1)
}

#[test]
fn primary_stays_put_while_routes_flap_and_moves_after_ten_seconds() {
    let (_rig, eth0, eth1) = start_on_primary();
    let stays = || {
        throughout(Duration::from_millis(300), "it is on eth0", || eth0.blocks() && !eth1.blocks())
    };
    route_by("eth1");
    stays();
    ip("route del default");
    stays();

    let moved = Instant::now();
    route_by("eth1");
    eth1.until_trail(&[1]);
    assert!(moved.elapsed() >= Duration::from_millis(9900), "after {:?}", moved.elapsed());
    eth0.until_trail(&[]);
}

#[test]
fn primary_moves_at_once_on_reload() {
    let (rig, eth0, eth1) = start_on_primary();
    route_by("eth1");
    rig.ctl("reload").succeeds();
    assert!(eth1.blocks() && eth0.is_bare());
}

#[test]
fn primary_moves_at_once_when_its_interface_goes() {
    let (_rig, _eth0, eth1) = start_on_primary();
    let start = Instant::now();
    route_by("eth1");
    ip("link del eth0");
    eth1.until_trail(&[1]);
    assert!(start.elapsed() < Duration::from_secs(9));
}

#[test]
fn primary_stays_put_over_a_restart_with_no_default_route() {
    let (rig, eth0, _eth1) = start_on_primary();
    let attachment = eth0.attachment();
    ip("route del default");
    rig.restart_daemon();
    rig.until("app", "ready");
    assert_eq!(eth0.attachment(), attachment);
}

#[test]
fn primary_stays_put_through_a_refused_change() {
    let (rig, eth0, _eth1) = start_on_primary();
    ip("route del default");
    let _foreign = Foreign::link(Xdp, "eth1");
    rig.write_scratch("app.toml", App::guard(Xdp, "eth1"));
    rig.ctl("apply app.toml").fails();
    assert!(eth0.blocks());
}

#[test]
fn primary_does_not_leave_for_an_interface_that_refuses_it() {
    let (rig, eth0, eth1) = start_on_primary();
    // So that the upgrade below comes with a reload, at which the primary interface may move.
    rig.write("etc/bpfapp/daemon.toml", "watch = false");
    let foreign = Foreign::link(Xdp, "eth1");
    route_by("eth1");
    rig.ctl("reload").fails().says(&["foreign_xdp"]);
    assert!(eth0.blocks());
    rig.submit("app", App::xdp_guard("primary = true").tag(2)).says(&["foreign_xdp"]);
    assert_eq!(eth0.trail(), [2]);
    drop(foreign);
    rig.ctl("reload").succeeds();
    assert!(eth1.blocks() && eth0.is_bare());
}

#[test]
fn primary_does_not_leave_for_an_excluded_interface() {
    let (rig, eth0, eth1) = start_on_primary();
    rig.run("app", App::xdp_guard("primary = true, exclude = 'eth1'"));
    route_by("eth1");
    rig.ctl("reload").succeeds();
    assert!(eth0.blocks() && eth1.is_bare());
}

fn an_index_that_is_reused_while_the_daemon_is_down_is_another_interface(hook: Hook) {
    let rig = start();
    ip("link add eth0 index 50 type veth peer name far0");
    rig.run("app", App::guard(hook, "eth0"));
    rig.kill_daemon();
    ip("netns add away");
    ip("link set eth0 netns away");
    ip("link add eth0 index 50 type veth peer name near0");
    rig.start_daemon();
    rig.until("app", "ready");
    assert_eq!(kernel::attachments("eth0", hook).len(), 1);
    assert_eq!(within("away", || kernel::attachments("eth0", hook)), []);
}

on_xdp_and_tc!(an_index_that_is_reused_while_the_daemon_is_down_is_another_interface);
