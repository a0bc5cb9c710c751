//! The system bus, from `busctl` and from `examples/client.py`.

use bpfapp_tests::*;

use crate::machine::*;

const OBJECT: &str = "/org/bpfapp/Manager1/application/wall";

#[test]
fn the_daemon_needs_no_bus_and_joins_each_that_appears() {
    let mut machine = Machine::take();
    machine.finally("systemctl start dbus");
    let wire = machine.wire("busless");
    out("systemctl stop bpfappd dbus.socket dbus.service; rm /run/dbus/system_bus_socket");
    save("busless", guard("busless"));
    out("systemctl start bpfappd");
    assert!(wire.blocks());
    until_unit("bpfapp@busless", "active");
    assert_eq!(property("dbus", "ActiveState"), "inactive");

    let first = daemon();
    for change in ["start", "restart"] {
        out(format!("systemctl {change} dbus.service"));
        until_on_bus();
    }
    assert_eq!(daemon(), first);
}

#[test]
fn busctl_can_do_the_whole_job() {
    let mut machine = Machine::take();
    let wire = machine.wire("wall");
    until_on_bus();
    let call = |arguments: &str| sh(format!("busctl call {MANAGER} {arguments}"));
    call(&format!("Apply 'ssa{{sv}}' wall \"{}\" 1 runtime b true", guard("wall"))).succeeds();
    assert!(wire.blocks());
    call("List").says(&[&format!(r#""wall" "ready" true "{OBJECT}""#)]);
    call("Get s wall").says(&[OBJECT]);
    sh("busctl tree org.bpfapp.Manager1").says(&[OBJECT]);
    sh(format!("busctl introspect org.bpfapp.Manager1 {OBJECT}")).says(&["\"ready\"", ".Links"]);
    call("SetMapEntry ssss wall hits 80 '{ packets = 5 }'").succeeds();
    assert_eq!(map("wall", "hits").number(80), 5);
    call("Reload b false").succeeds();
    call("Get s ../wall").fails();
    call("Remove s wall").succeeds();
    assert!(wire.is_bare());
}

#[test]
fn the_python_client_applies_by_descriptor_and_gets_signals_and_named_errors() {
    let mut machine = Machine::take();
    let wire = machine.wire("wall");
    until_on_bus();
    let _watcher = background(by("plain", "client.py watch >/run/signals"));
    let signalled = |line: &str| eventually(line, || read("/run/signals").contains(line));
    signalled("watching");

    files::put("/tmp/wall.toml", guard("wall").bytecode("no-such-file.o").to_string());
    sh("client.py apply /tmp/wall.toml /opt/guard.bpf.o").succeeds().says(&["wall ready"]);
    assert!(wire.blocks());
    signalled(&format!("added {OBJECT}"));
    sh("client.py list").says(&["wall ready enforced"]);
    sh("client.py get wall hits 9").says(&[r#"{"packets":1}"#]);
    for (arguments, error) in [
        ("remove absent", "NoSuchApplication"),
        ("get ../wall hits 9", "InvalidArgument"),
        ("get wall hits 80", "NoSuchEntry"),
        ("apply /tmp/wall.toml /etc/passwd", "Refused"),
    ] {
        sh(format!("client.py {arguments}")).fails().says(&[&format!("org.bpfapp.Error.{error}")]);
    }
    ip("link delete wall");
    signalled("changed wall waiting");
    out("client.py remove wall");
    signalled(&format!("removed {OBJECT}"));
}

#[test]
fn a_user_waits_through_a_restart_of_the_daemon() {
    let mut machine = Machine::take();
    submit("patient", guard("patient")).is("waiting");
    until_on_bus();
    let waiting = background(by("plain", "bpfappctl wait patient"));
    sh(by("plain", "bpfappctl wait --timeout 1 patient")).fails().says(&["waiting"]);
    out("systemctl stop bpfappd");
    let _wire = machine.wire("patient");
    out("systemctl start bpfappd");
    waiting.finish().succeeds();
}
