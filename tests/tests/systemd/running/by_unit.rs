//! Links to units, which `bpfappctl settle --unit` holds back until their programs are on.

use std::{fs::File, io::Write, net::UdpSocket, path::Path, time::Duration};

use bpfapp_tests::*;
use nix::sys::signal::Signal;

use crate::machine::*;

fn a_unit_is_filtered_from_its_first_packet(app: &str) {
    let mut machine = Machine::take();
    let unit = &format!("eager@{app}.service");
    machine.finally(format!("systemctl stop {unit}"));
    let listener = UdpSocket::bind("127.0.0.1:4000").unwrap();
    listener.set_nonblocking(true).unwrap();
    let attempts = || read(&format!("/run/{app}.attempts"));
    let until_attempt = |count| eventually("it tries", || attempts().lines().count() >= count);

    sh(format!("systemctl start {unit}")).fails();
    out(format!("systemctl stop {unit}"));
    assert_eq!(attempts(), "");

    let filter = fixture("cgroup").global("verdict", 0);
    run(app, filter.link("on_connect", format!("unit = '{unit}'"))).is_enforced(true);
    until_unit(&format!("bpfapp@{app}"), "active");
    let enforcement = property(&format!("bpfapp@{app}"), "InvocationID");
    out(format!("systemctl start {unit}"));
    until_attempt(1);

    // A daemon that is slow to hear of the new cgroup holds the unit back.
    let daemon = daemon();
    daemon.signal(Signal::SIGSTOP);
    let restart = background(format!("systemctl restart {unit}"));
    eventually("it is held", || property(unit, "SubState") == "start-pre");
    throughout(Duration::from_secs(1), "it waits", || attempts().lines().count() == 1);
    daemon.signal(Signal::SIGCONT);
    restart.finish().succeeds();
    until_attempt(2);

    out(format!("systemctl kill --signal KILL {unit}"));
    until_attempt(3);
    out(format!("systemctl restart bpfappd {unit}"));
    until_attempt(4);
    assert_eq!(attempts(), "refused\n".repeat(4));
    assert_eq!(property(&format!("bpfapp@{app}"), "InvocationID"), enforcement);
    assert!(listener.recv(&mut [0; 8]).is_err());
    out("bash -c 'echo x >/dev/udp/127.0.0.1/4000'");
    eventually("another unit's packet arrives", || listener.recv(&mut [0; 8]).is_ok());
}

cases!(a_unit_is_filtered_from_its_first_packet: alone = "loose", with_binds_to = "tied");

#[test]
fn a_uprobe_follows_a_unit_through_a_restart_and_a_replaced_binary() {
    let mut machine = Machine::take();
    machine.finally("systemctl stop callee");
    let binary = Path::new("/opt/callee");
    Callee::install(binary);
    out("mkfifo /run/calls");
    let mut calls = File::options().read(true).write(true).open("/run/calls").unwrap();
    let link = "target = '/opt/callee', function = 'probed_a', unit = 'callee'";
    run("calls", fixture("probes").link("on_call", link));

    // A number that is queued before the start is the unit's first call.
    let mut call = |number: u64, then: &str| {
        writeln!(calls, "{number}").unwrap();
        out(then);
        let answer = format!("\n{}\n", 2 * number + 3 * (number + 1000));
        eventually("it answers", || read("/run/answers").contains(&answer));
        Callee::start(binary).call(99);
        events("calls")
    };
    assert_eq!(call(1, "systemctl start callee"), (1, 1));
    out("systemctl stop callee");
    assert_eq!(call(2, "systemctl start callee"), (2, 2));
    Callee::install_other_build(binary);
    out("systemctl restart bpfappd");
    assert_eq!(call(3, "true"), (3, 3));
    out("systemctl stop callee");
    assert_eq!(call(4, "systemctl start callee"), (4, 1004));
}
