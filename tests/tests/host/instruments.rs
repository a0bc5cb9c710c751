//! The rig notices what the other tests count on it to notice. No daemon runs here.

use bpfapp_tests::{Hook::*, *};

#[test]
fn a_trail_and_the_kernel_show_what_is_on_each_hook() {
    let _rig = Rig::without_daemon();
    let wire = Wire::new("eth0");
    let tc = if kernel::has_tcx() { "tcx" } else { "clsact" };
    for (hook, mode) in [(Xdp, "native"), (Ingress, tc), (Egress, tc)] {
        let wire = wire.at(hook);
        let foreign = Foreign::link(hook, "eth0");
        let attachment = wire.attachment();
        assert_eq!((attachment.program, attachment.mode), (foreign.id, mode));
        assert_eq!(wire.trail(), [FOREIGN]);
        wire.detach();
        assert!(wire.is_bare());
    }
    let filter = Foreign::tc_filter(Ingress, "eth0");
    let wire = wire.at(Ingress);
    assert_eq!(wire.attachment().program, filter.id);
    wire.detach();
    assert!(wire.is_bare());
}

#[test]
fn traffic_reports_each_frame_that_no_filter_stopped() {
    let _rig = Rig::without_daemon();
    let seen = Wire::new("eth0").traffic().stop();
    assert!(seen.sent > 0);
    assert_eq!((seen.leaked, seen.lost), (seen.sent, 0));
}

#[test]
fn the_rig_keeps_no_namespace_alive() {
    let _rig = Rig::without_daemon();
    ip("netns add blue");
    assert!(Wire::in_namespace("blue", "eth0").is_bare());
    ip("netns del blue");
    eventually("its veth is gone", || !kernel::has_interface("peer-blue"));
}
