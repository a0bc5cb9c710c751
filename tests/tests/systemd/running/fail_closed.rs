//! `bpfapp@NAME.service`, and `bound@NAME.service`, which is bound to it and records its interface.

use bpfapp_tests::*;

use crate::machine::*;

#[test]
fn the_unit_lasts_through_a_restart_and_a_refused_upgrade_and_stops_with_its_target() {
    let mut machine = Machine::take();
    let wire = machine.wire("lasting");
    run("lasting", guard("lasting"));
    until_unit("bpfapp@lasting", "active");
    out("systemctl start bound@lasting");
    let runs = || property("bpfapp@lasting bound@lasting", "ActiveState,InvocationID");
    let before = runs();
    out("systemctl stop bpfappd && systemctl start bpfappd && systemctl restart bpfappd");
    submit("lasting", unverifiable("lasting")).is("degraded").is_enforced(true);
    out("systemctl restart bpfappd");
    run("lasting", guard("lasting").tag(2));
    assert_eq!(wire.trail(), [2]);
    assert_eq!(runs(), before);

    ip("link delete lasting");
    until_unit("bpfapp@lasting", "inactive");
    assert_ne!(property("bound@lasting", "ActiveState"), "active");
    let _wire = Wire::new("lasting");
    until_unit("bpfapp@lasting", "active");
}

#[test]
fn a_service_does_not_start_if_its_filter_cannot_load() {
    let mut machine = Machine::take();
    let _wire = machine.wire("needed");
    sh("systemctl start bound@needed").fails().says(&["dependency"]);
    submit("needed", unverifiable("needed")).is("failed");
    sh("systemctl start bound@needed").fails().says(&["dependency"]);
    assert_eq!(read("/run/needed.started"), "");
    assert!(machine.journal("--unit bpfapp@needed").contains("needed: failed"));
}

#[test]
fn a_service_waits_for_a_filter_that_waits_for_its_interface() {
    let mut machine = Machine::take();
    submit("awaited", guard("awaited")).is("waiting");
    let mut start = background("systemctl start bound@awaited");
    until_unit("bpfapp@awaited", "activating");
    out("systemctl restart bpfappd");
    assert!(start.is_running());
    let _wire = machine.wire("awaited");
    start.finish().succeeds();
    assert!(read("/run/awaited.started").contains("xdp"));
}

#[test]
fn a_service_is_stopped_before_its_filter_goes() {
    let mut machine = Machine::take();
    let wire = machine.wire("going");
    let file = format!("{APPS}/going.toml");
    for removal in [
        format!("rm {file}; systemctl reload bpfappd"),
        format!("sed -i s/going/elsewhere/ {file}; bpfappctl reload"),
        format!("systemctl stop bpfappd; rm {file}; systemctl start bpfappd; bpfappctl reload"),
        "bpfappctl unload --all".into(),
        "systemctl stop bpfappd; bpfappctl unload --all".into(),
    ] {
        save("going", guard("going"));
        out("rm -f /run/going.stopped; bpfappctl reload && systemctl start bound@going");
        out(&removal);
        assert!(wire.is_bare(), "{removal}");
        assert!(read("/run/going.stopped").contains("xdp"), "{removal}");
        assert_eq!(property("bpfapp@going", "ActiveState"), "inactive", "{removal}");
    }
}
