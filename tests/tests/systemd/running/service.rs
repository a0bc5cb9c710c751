//! `bpfappd.service`.

use std::time::Duration;

use bpfapp_tests::*;
use nix::sys::signal::Signal;

use crate::machine::*;

#[test]
fn it_is_ready_after_the_first_pass_reloads_and_has_a_status_line() {
    let mut machine = Machine::take();
    let wire = machine.wire("ready");
    out("systemctl stop bpfappd");
    save("first", guard("ready"));
    save("late", guard("absent"));
    save("wrong", "no_such_key = 1");
    out("systemctl start bpfappd");
    assert!(wire.blocks());
    assert_eq!(property("bpfappd", "StatusText"), "Applications: 1 ready, 1 waiting, 1 failed");
    sh("systemctl reload bpfappd").fails();

    // Objects are not watched, so only the reload can bring this one in.
    files::copy(paths::fixture("guard"), "/opt/reloaded.bpf.o");
    out(format!("rm {APPS}/wrong.toml"));
    run("first", guard("ready").bytecode("/opt/reloaded.bpf.o"));
    let before = (daemon(), wire.trail());
    files::copy(paths::fixture("guard_v2"), "/opt/reloaded.bpf.o");
    out("systemctl reload bpfappd");
    assert_eq!(daemon(), before.0);
    assert_eq!([before.1, wire.trail()], [[1], [2]]);
    eventually("the status line follows", || {
        property("bpfappd", "StatusText") == "Applications: 1 ready, 1 waiting"
    });
}

#[test]
fn a_stop_a_restart_a_crash_and_the_watchdog_detach_nothing() {
    const OVERRIDE: &str = "/run/systemd/system/bpfappd.service.d/watchdog.conf";
    let mut machine = Machine::take();
    let wire = machine.wire("steady");
    files::put("/run/bpfapp/apps.d/steady.toml", guard("steady").to_string());
    machine.finally("rm /run/bpfapp/apps.d/steady.toml");
    out("bpfappctl reload");
    let before = status("steady").is("ready");
    let traffic = wire.traffic();

    out("systemctl stop bpfappd");
    assert_eq!(property("bpfappd", "Result"), "success");
    traffic.flow();
    files::put(OVERRIDE, "[Service]\nWatchdogSec=6s\nLimitCORE=0\n");
    machine.finally(format!("rm {OVERRIDE}; systemctl daemon-reload; systemctl restart bpfappd"));
    out("systemctl daemon-reload; systemctl start bpfappd; systemctl restart bpfappd");
    let healthy = daemon();
    throughout(Duration::from_secs(7), "it feeds the watchdog", || daemon() == healthy);
    for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
        let victim = daemon();
        victim.signal(signal);
        eventually("it is restarted", || ![victim.0, 0].contains(&daemon().0));
        until_unit("bpfappd", "active");
    }
    traffic.saw_only(&[&[1]]);
    assert!(machine.journal("--unit bpfappd").contains("Watchdog timeout"));
    assert_eq!(status("steady"), before);
}

#[test]
fn journal_entries_name_the_application_the_program_and_the_target() {
    let mut machine = Machine::take();
    let _wires = ["left", "right"].map(|name| machine.wire(name));
    save("other", fixture("guard").link("guard_tc", Hook::Ingress.on("right")));
    run("firewall", guard("left"));
    let entries = |filter| machine.journal(&format!("--output cat {filter}"));
    let own = entries("BPFAPP=firewall");
    assert!(own.contains("firewall is ready") && !own.contains("other"), "{own}");
    assert_eq!(entries("BPFAPP_PROGRAM=guard_xdp"), "guard_xdp on left: attached");
    assert_eq!(entries("BPFAPP=other BPFAPP_TARGET=right"), "guard_tc on right: attached");
    submit("firewall", unverifiable("left")).is("degraded");
    assert!(entries("--priority warning BPFAPP=firewall").contains("firewall is degraded"));
}

#[test]
fn an_unconfirmed_change_is_reverted_across_a_restart() {
    let mut machine = Machine::take();
    let wire = machine.wire("trial");
    run("trial", guard("trial"));
    files::put("/tmp/trial.toml", guard("trial").tag(2).to_string());
    out("bpfappctl apply --confirm 10s /tmp/trial.toml; systemctl stop bpfappd");
    assert_eq!(wire.trail(), [2]);
    out("systemctl start bpfappd");
    wire.until_trail(&[1]);

    out("bpfappctl apply --confirm 5min /tmp/trial.toml && systemctl restart bpfappd");
    assert!(status("trial")["confirm_by"].is_u64());
    out("bpfappctl confirm trial");
    assert!(status("trial")["confirm_by"].is_null());
    assert_eq!(wire.trail(), [2]);
}
