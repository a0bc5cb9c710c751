//! Meeting what a later release has left.

use std::fs;

use bpfapp_tests::{Hook::*, *};

const PINS: &str = "sys/fs/bpf/bpfapp/format";
const STORE: &str = "var/lib/bpfapp/format";

fn leave_to_a_later_release(rig: &Rig, marker: &str) {
    rig.stop_daemon();
    assert_eq!(fs::read_link(rig.path(marker)).unwrap().as_os_str(), "1");
    fs::remove_file(rig.path(marker)).unwrap();
    std::os::unix::fs::symlink("2", rig.path(marker)).unwrap();
}

#[test]
fn later_pins_are_left_running() {
    let (rig, wire) = (Rig::start(), Wire::new("eth0"));
    rig.run("app", App::guard(Xdp, "eth0"));
    let (pins, traffic) = (rig.pins(), wire.traffic());
    leave_to_a_later_release(&rig, PINS);
    fs::remove_file(rig.drop_in("app")).unwrap();
    for arguments in [&[][..], &["--unload-all"]] {
        let refusal = Running::start(rig.daemon_command().args(arguments)).finish();
        refusal.exits(78).says(&["format 2", "later release", "left running"]);
    }
    assert_eq!(rig.pins(), pins);
    traffic.saw_only(&[&[1]]);
}

#[test]
fn a_later_store_is_left_as_it_is_and_applications_run_from_their_files() {
    let (rig, wire) = (Rig::start(), Wire::new("eth0"));
    rig.run("app", App::guard(Xdp, "eth0"));
    let traffic = wire.traffic();
    leave_to_a_later_release(&rig, STORE);
    rig.write("var/lib/bpfapp/objects/unknown", "of the later release");
    let stored = files::list(rig.path("var"));
    rig.start_daemon();
    rig.run("app", App::guard(Xdp, "eth0").tag(2));
    let seen = traffic.saw_only(&[&[1], &[2]]);
    assert_eq!(rig.hits("app", BLOCKED), seen.sent);
    assert!(rig.log().contains("format 2"));

    rig.power_off();
    let wire = Wire::new("eth0");
    rig.start_daemon();
    wire.until_trail(&[2]);
    eventually("it has tidied up", || rig.other_processes().is_empty());
    assert_eq!(files::list(rig.path("var")), stored);
}

#[test]
fn what_has_no_format_is_of_the_first() {
    let (rig, wire) = (Rig::start(), Wire::new("eth0"));
    rig.run("app", App::guard(Xdp, "eth0"));
    let ids = rig.ids("app");
    rig.stop_daemon();
    [PINS, STORE].iter().for_each(|marker| fs::remove_file(rig.path(marker)).unwrap());
    rig.start_daemon();
    rig.until("app", "ready");
    assert_eq!((rig.ids("app"), wire.trail()), (ids, vec![1]));
}
