//! What other tools attach is left alone, and what they detach is put back.

use std::fs;

use bpfapp_tests::{Hook::*, *};
use libbpf_rs::XdpFlags;

/// How another tool takes eth0's XDP hook, and the command that lets go of it, if a drop does not.
type Occupant = (fn() -> Foreign, Option<&'static str>);

fn a_foreign_xdp_program_is_left_alone_and_ours_follows_it((occupy, release): Occupant) {
    let rig = Rig::start_with("audit_interval = 0.2");
    let wire = Wire::new("eth0");
    let foreign = occupy();
    let theirs = wire.attachments();

    let status = rig.submit("app", App::guard(Xdp, "eth0"));
    status.is("failed").is_enforced(false).says(&["foreign_xdp", &foreign.id.to_string()]);
    rig.ctl("reload --force").fails();
    rig.restart_daemon();
    rig.ctl("reload").fails();
    assert_eq!(wire.attachments(), theirs);
    assert_eq!(wire.trail(), [FOREIGN]);

    drop(foreign);
    release.map(ip);
    wire.until_trail(&[1]);
    rig.until("app", "ready");
}

cases!(a_foreign_xdp_program_is_left_alone_and_ours_follows_it:
    by_link = (|| Foreign::link(Xdp, "eth0"), None),
    native = (|| Foreign::netlink_xdp("eth0", XdpFlags::DRV_MODE), Some("link set eth0 xdpdrv off")),
    generic = (|| Foreign::netlink_xdp("eth0", XdpFlags::SKB_MODE), Some("link set eth0 xdpgeneric off")),
);

#[test]
fn a_foreign_program_that_took_our_place_is_not_evicted() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", App::guard(Xdp, "eth0"));
    rig.stop_daemon();
    wire.detach();
    let foreign = Foreign::netlink_xdp("eth0", XdpFlags::DRV_MODE);
    rig.start_daemon();
    rig.until("app", "failed").is_enforced(false).says(&["foreign_xdp"]);
    rig.delete("app");
    assert_eq!(wire.attachment().program, foreign.id);
}

#[test]
fn one_occupied_interface_does_not_keep_the_others_bare() {
    let rig = Rig::start();
    let [eth0, eth1] = ["eth0", "eth1"].map(Wire::new);
    let _foreign = Foreign::link(Xdp, "eth0");
    let status = rig.submit("app", App::guard(Xdp, "eth*")).is("degraded").is_enforced(false);
    assert_eq!([status.targets("failed"), status.targets("attached")], [["eth0"], ["eth1"]]);
    assert_eq!([eth0.trail(), eth1.trail()], [[FOREIGN], [1]]);
}

fn a_foreign_tc_program_runs_after_ours_and_outlives_it(hook: Hook) {
    let rig = Rig::start();
    let wire = Wire::new("eth0").at(hook);
    let _foreign = Foreign::link(hook, "eth0");
    let theirs = wire.attachments();
    for tag in [1, 2] {
        rig.run("app", App::guard(hook, "eth0").tag(tag));
        assert_eq!(wire.trail(), [tag, FOREIGN]);
    }
    rig.delete("app");
    assert_eq!(wire.attachments(), theirs);
}

cases!(a_foreign_tc_program_runs_after_ours_and_outlives_it: ingress = Ingress, egress = Egress);

#[test]
fn foreign_pins_in_bpffs_are_left_alone() {
    let rig = Rig::start();
    rig.run("app", App::fixture("guard").program("guard_xdp"));
    let theirs = rig.path("sys/fs/bpf/theirs");
    rig.map("app", "hits").0.pin(&theirs).unwrap();
    rig.restart_daemon();
    rig.delete("app");
    assert!(theirs.exists());
}

fn status_notices_an_outside_detach_before_the_audit(hook: Hook) {
    let rig = Rig::start_with("audit_interval = 3600");
    let wire = Wire::new("eth0").at(hook);
    rig.run("app", App::guard(hook, "eth0"));
    wire.detach();
    let status = rig.status("app");
    assert!(status.link()["state"] != "attached" || status.link()["restored"] == 1, "{status:?}");
    wire.until_trail(&[1]);
    assert_eq!(rig.until("app", "ready").link()["restored"], 1);
    assert!(rig.log().contains("eth0"), "the log does not name the interface");
}

on_xdp_and_tc!(status_notices_an_outside_detach_before_the_audit);

#[test]
fn a_detached_chain_is_restored_whole() {
    let rig = Rig::start_with("audit_interval = 0.2");
    let wire = Wire::new("eth0");
    rig.run("a", App::guard(Xdp, "eth0"));
    rig.run("b", App::guard(Xdp, "eth0").tag(2));
    for times in 1..=2 {
        wire.detach();
        wire.until_trail(&[1, 2]);
        assert_eq!(rig.until("b", "ready").link()["restored"], times);
    }
}

#[test]
fn links_whose_pins_are_deleted_are_restored() {
    let rig = Rig::start_with("audit_interval = 0.2");
    let wire = Wire::new("eth0");
    rig.run("guard", App::guard(Xdp, "eth0"));
    rig.run("tracer", App::tracer("probes").link("on_kill", ""));
    let link_pins = || Vec::from_iter(rig.pins().into_iter().filter(|pin| pin.contains("/link")));
    let pins = link_pins();
    for pin in &pins {
        fs::remove_file(rig.path("sys/fs/bpf/bpfapp").join(pin)).unwrap();
    }
    eventually("they are pinned again", || link_pins().len() == pins.len());

    rig.stop_daemon();
    let tracer = rig.program_id("tracer", "on_kill");
    eventually("one link traces", || kernel::links_of(tracer).len() == 1);
    wire.until_trail(&[1]);
}

#[test]
fn a_tc_program_put_in_front_does_not_keep_packets_from_ours() {
    let rig = Rig::start_with("audit_interval = 0.2");
    let wire = Wire::new("eth0").at(Ingress);
    rig.run("app", App::guard(Ingress, "eth0"));
    let _foreign = Foreign::link_in_front(Ingress, "eth0");
    wire.until_trail(&[1, FOREIGN]);
    assert!(wire.blocks());
    eventually_equal("ours has left its old place", &2, || wire.attachments().len());
}
