//! A plain user who stalls or floods on the system bus, where all clients share the daemon's connection.

use bpfapp_api::bus::{MANAGER_PATH, SERVICE};
use bpfapp_tests::*;
use nix::unistd::{Uid, User, seteuid};
use zbus::{Message, message::Flags};

use crate::machine::*;

const BUS: &str = "org.freedesktop.DBus";

fn to_the_bus(method: &str) -> zbus::message::Builder<'_> {
    Message::method_call("/org/freedesktop/DBus", method).interface(BUS).destination(BUS)
}

fn deaf_user() -> DeafClient {
    seteuid(User::from_name("plain").unwrap().unwrap().uid).unwrap();
    let mut client = DeafClient::connect("/run/dbus/system_bus_socket");
    seteuid(Uid::from_raw(0)).unwrap();
    client.send(to_the_bus("Hello").build(&()).unwrap().data());
    client
}

/// Changes when the daemon is thrown off the bus, and joins again.
fn connection() -> String {
    out(format!("busctl call {BUS} /org/freedesktop/DBus {BUS} GetNameOwner s {SERVICE}"))
}

fn a_user_is_answered() {
    eventually("another user is answered", || {
        sh(by("plain", "bpfappctl status wall")).code == Some(0)
    });
}

fn a_flood_costs_no_memory_and_holds_up_no_change((method, wants_reply): (&str, bool)) {
    let mut machine = Machine::take();
    let wire = machine.wire("wall");
    run("wall", guard("wall"));
    until_on_bus();
    let (daemon, joined, traffic) = (daemon(), connection(), wire.traffic());
    // Forgets the peak of earlier tests.
    std::fs::write(format!("/proc/{}/clear_refs", daemon.0), "5").unwrap();
    let memory = daemon.peak_kilobytes();

    let mut call =
        Message::method_call(MANAGER_PATH, method).interface(SERVICE).destination(SERVICE);
    if !wants_reply {
        call = call.with_flags(Flags::NO_REPLY_EXPECTED);
    }
    // 60 MB, in calls that are few enough for an emulated bus.
    let mut flooder = deaf_user();
    flooder.flood(call.build(&(vec!["a".repeat(20_000)],)).unwrap().data().to_vec(), 3000);
    for tag in 2..4 {
        run("wall", guard("wall").tag(tag));
        assert_eq!(wire.trail(), [tag]);
    }
    flooder.finish_flood();
    drop(flooder);

    a_user_is_answered();
    let grown = daemon.peak_kilobytes().saturating_sub(memory);
    assert!(grown < 20_000, "it grew by {grown} kB");
    assert_eq!(connection(), joined);
    traffic.had_no_gap();
}

cases!(a_flood_costs_no_memory_and_holds_up_no_change:
    whose_answers_are_not_read = ("Describe", true),
    that_polkit_is_asked_about = ("Settle", false),
);

#[test]
fn a_subscriber_that_reads_nothing_holds_up_no_change_and_no_other_subscriber() {
    let mut machine = Machine::take();
    let wire = machine.wire("wall");
    until_on_bus();
    let (joined, mut stalled) = (connection(), deaf_user());
    stalled.send(to_the_bus("AddMatch").build(&format!("sender='{SERVICE}'")).unwrap().data());
    let _watcher = background(by("plain", "client.py watch >/run/beside-stalled"));
    let signalled = |line: &str| eventually(line, || read("/run/beside-stalled").contains(line));
    signalled("watching");

    // Far more than its socket holds.
    for tag in 1..=4 {
        let description = format!("{tag}").repeat(300_000);
        run("wall", format!("description = '{description}'\n{}", guard("wall").tag(tag)));
        assert_eq!(wire.trail(), [tag]);
    }
    a_user_is_answered();
    ip("link delete wall");
    signalled("changed wall waiting");
    assert_eq!(connection(), joined);
}
