//! Each hook runs its program, and loading is apart from attaching.

use bpfapp_tests::{Hook::*, *};
use nix::{
    sys::signal::kill,
    unistd::{getpid, getsid},
};

fn a_filter_drops_counts_and_goes(hook: Hook) {
    let rig = Rig::start();
    let wire = Wire::new("eth0").at(hook);
    let status = rig.run("app", App::guard(hook, "eth0")).is_enforced(true);
    assert!(wire.blocks());
    assert_eq!(wire.open_trail(), [1]);
    assert_eq!((rig.hits("app", BLOCKED), rig.hits("app", OPEN)), (1, 1));

    let expected_mode = match hook {
        Xdp => "native",
        _ if kernel::has_tcx() => "tcx",
        _ => "clsact",
    };
    assert_eq!(wire.attachment().mode, expected_mode);
    assert_eq!(status.link()["mode"], expected_mode);
    assert_eq!(status.link()["hook"], hook.name());
    assert_eq!(status.targets("attached"), ["eth0"]);
    let opposite = wire.at(if hook == Egress { Ingress } else { Egress });
    assert!(opposite.is_bare());

    rig.delete("app");
    assert!(wire.is_bare());
}

cases!(a_filter_drops_counts_and_goes: xdp = Xdp, tc_ingress = Ingress, tc_egress = Egress);

#[test]
fn xdp_is_generic_on_request_and_where_the_driver_has_no_other() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    let app = App::guard(Xdp, "eth0").with("mode = 'generic'").link("guard_xdp", Xdp.on("lo"));
    let status = rig.run("app", app);
    assert!(wire.blocks());
    assert_eq!(wire.attachment().mode, "generic");
    assert_eq!(kernel::attachments("lo", Xdp)[0].mode, "generic");
    assert!(status.links().iter().all(|link| link["mode"] == "generic"));
}

#[test]
fn native_xdp_on_request_never_falls_back() {
    let rig = Rig::start();
    let app = App::guard(Xdp, "lo").with("mode = 'native'");
    rig.submit("app", app).is("failed").is_enforced(false).says(&["native"]);
    assert_eq!(kernel::attachments("lo", Xdp), []);
}

#[test]
fn a_change_of_xdp_mode_needs_force() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    let in_mode = |mode| App::guard(Xdp, "eth0").with(format!("mode = '{mode}'"));
    rig.run("app", in_mode("native"));
    let (attachment, ids) = (wire.attachment(), rig.ids("app"));

    rig.submit("app", in_mode("generic")).is("degraded").says(&["--force"]);
    assert_eq!(wire.attachment(), attachment);

    rig.ctl("reload --force").succeeds();
    assert_eq!(wire.attachment().mode, "generic");
    assert_eq!(rig.ids("app"), ids);
    assert!(wire.blocks());
}

#[test]
fn a_section_can_name_the_direction() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    let app = App::fixture("sections")
        .link("inbound", "interface = 'eth0'")
        .link("outbound", "interface = 'eth0'");
    rig.run("app", app);
    assert_eq!(wire.at(Ingress).trail(), [32]);
    assert_eq!(wire.at(Egress).trail(), [33]);
}

fn editing_links_reloads_nothing(hook: Hook) {
    let rig = Rig::start();
    let [eth0, eth1] = ["eth0", "eth1"].map(|name| Wire::new(name).at(hook));
    let loaded = App::fixture("guard").program(hook.guard());
    rig.run("app", &loaded);
    let ids = rig.ids("app");
    assert!(eth0.is_bare());

    let on_eth0 = loaded.clone().link(hook.guard(), hook.on("eth0"));
    rig.run("app", &on_eth0);
    let attachment = eth0.attachment();
    rig.run("app", on_eth0.link(hook.guard(), hook.on("eth1")));
    assert!(eth0.blocks() && eth1.blocks());
    assert_eq!(eth0.attachment(), attachment);

    rig.run("app", loaded);
    assert!(eth0.is_bare() && eth1.is_bare());
    assert_eq!(rig.ids("app"), ids);
    assert_eq!(rig.hits("app", BLOCKED), 2);
}

on_xdp_and_tc!(editing_links_reloads_nothing);

#[test]
fn a_tracepoint_is_named_by_its_section_or_its_link() {
    let rig = Rig::start();
    let me = getpid();
    let app = App::tracer("probes")
        .link("on_kill", "")
        .link("on_syscall", "name = 'syscalls/sys_enter_getsid'");
    let status = rig.run("app", app);
    assert_eq!(status.program("on_kill")["type"], "tracepoint");
    assert_eq!(
        status.targets("attached"),
        ["syscalls/sys_enter_getsid", "syscalls/sys_enter_kill"]
    );

    kill(me, None).unwrap();
    assert_eq!(rig.events("app"), (1, me.as_raw() as u64));
    getsid(None).unwrap();
    assert_eq!(rig.events("app"), (2, 0));

    rig.run("app", App::tracer("probes").program("on_kill").program("on_syscall"));
    let program = rig.program_id("app", "on_kill");
    eventually("the link is gone", || kernel::links_of(program).is_empty());
    assert_eq!(rig.events("app"), (2, 0));
}

#[test]
fn a_uprobe_sees_the_argument_and_a_uretprobe_the_result() {
    let rig = Rig::start();
    let binary = rig.scratch("callee");
    Callee::install(&binary);
    let link = format!("target = {binary:?}, function = 'probed_a'");
    rig.run("entry", App::fixture("probes").link("on_call", &link));
    rig.run("exit", App::fixture("probes").link("on_return", &link));

    Callee::start(&binary).call(21);
    assert_eq!(rig.events("entry"), (1, 21));
    assert_eq!(rig.events("exit"), (1, 42));
}

fn a_link_detached_from_outside_is_restored_by_the_audit(hook: Hook) {
    let rig = Rig::start_with("audit_interval = 0.5");
    let wire = Wire::new("eth0").at(hook);
    rig.run("app", App::guard(hook, "eth0"));
    let ids = rig.ids("app");
    wire.detach();
    wire.until_trail(&[1]);
    assert_eq!(rig.until("app", "ready").link()["restored"], 1);
    assert_eq!(rig.ids("app"), ids);
}

on_xdp_and_tc!(a_link_detached_from_outside_is_restored_by_the_audit);

#[test]
fn every_kind_of_link_is_adopted_after_a_kill() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    let guards = App::guard(Xdp, "eth0")
        .link("guard_tc", Ingress.on("eth0"))
        .link("guard_tc", Egress.on("eth0"));
    rig.run("guards", guards);
    rig.run("tracer", App::tracer("probes").link("on_kill", ""));
    let observe = || {
        let network = [Xdp, Ingress, Egress].map(|hook| wire.at(hook).attachment());
        let tracing = kernel::links_of(rig.program_id("tracer", "on_kill"));
        (network, tracing, rig.ids("guards"), rig.ids("tracer"))
    };
    let before = observe();

    rig.kill_daemon();
    rig.start_daemon();
    rig.ctl("reload").succeeds();
    assert_eq!(observe(), before);
    assert_eq!(wire.trail(), [1, 1]);

    rig.delete("guards");
    assert!(wire.at(Ingress).is_bare() && wire.at(Egress).is_bare());
}
