//! The boot that `before_reboot` has prepared. These run in the order of their names.

use std::{path::Path, time::Duration};

use bpfapp_tests::*;
use nix::sys::signal::Signal;

use crate::machine::*;

/// Waits for systemd-networkd to bring the interface up. It must never have been up without XDP.
#[track_caller]
fn comes_up_filtered(name: &str) {
    let wire = Wire::open(None, name, &format!("peer-{name}"));
    assert!(wire.blocks());
    let (log, index) = (read("/run/link-log"), format!("{}: ", kernel::ifindex(name)));
    let states = log.lines().filter(|line| line.starts_with(&index) && line.contains(" mtu "));
    let (up, down): (Vec<_>, Vec<_>) = states.partition(|line| line.contains(",UP"));
    assert!(!up.is_empty() && !down.is_empty(), "{log}");
    assert!(up.iter().all(|line| line.contains(" xdp")), "{log}");
}

#[test]
fn a_firewall_is_on_its_interface_before_that_is_up() {
    assert_guest();
    comes_up_filtered("wan0");
    let since = |unit| property(unit, "ActiveEnterTimestampMonotonic").parse::<u64>().unwrap();
    assert!(since("bpfappd") <= since("network-pre.target"));
    assert!(read("/run/wan0.started").contains("xdp"));
    until_on_bus();
    assert_eq!(out("systemctl --failed --no-legend"), "");
}

#[test]
fn a_late_interface_is_held_down_until_it_is_filtered() {
    assert_guest();
    let daemon = daemon();
    daemon.signal(Signal::SIGSTOP);
    ip("link add wan1 type veth peer name peer-wan1");
    let is_up = |name| ip(&format!("link show {name}")).contains(",UP");
    throughout(Duration::from_secs(4), "it is down", || !is_up("wan1"));
    daemon.signal(Signal::SIGCONT);
    comes_up_filtered("wan1");
}

#[test]
fn an_application_is_disabled_by_the_kernel_command_line() {
    assert_guest();
    out("bpfappctl reload");
    status("harmful").is("disabled").says(&["bpfapp.disable"]);
    assert_eq!(Wire::open(None, "wan0", "peer-wan0").trail(), [1]);
}

#[test]
fn removing_the_package_unloads_everything_and_purging_deletes_the_store() {
    assert_guest();
    let wire = Wire::open(None, "wan0", "peer-wan0");
    let program = status("wan0").program("guard_xdp")["id"].as_u64().unwrap() as u32;
    out("dpkg --remove bpfapp");
    assert!(wire.is_bare());
    assert!(read("/run/wan0.stopped").contains("xdp"));
    eventually("the program is gone", || !kernel::has_program(program));
    assert_eq!(property("bpfappd", "ActiveState"), "inactive");
    assert!(Path::new("/var/lib/bpfapp").exists());

    out(format!("rm -r /etc/systemd/system/bpfappd.service.d; dpkg --install {}", package(1)));
    assert!(wire.blocks());
    out("dpkg --purge bpfapp");
    assert!(wire.is_bare());
    let left = out(
        "find /etc /run /usr/lib/bpfapp /var/lib /sys/fs/bpf -path '*bpfapp*' 2>/dev/null; true",
    );
    assert_eq!(left, "/etc/bpfapp\n/etc/bpfapp/apps.d\n/etc/bpfapp/apps.d/harmful.toml");
}
