//! D-Bus clients that stall or flood.

use std::{thread, time::Duration};

use bpfapp_api::bus::{MANAGER_PATH, SERVICE};
use bpfapp_tests::{Hook::*, *};
use zbus::{Message, message::Flags};

fn deaf_client(rig: &Rig) -> DeafClient {
    DeafClient::connect(rig.path("run/bpfapp/private"))
}

fn a_flood_of_calls_costs_neither_memory_nor_others_their_turn(
    (method, wants_reply): (&str, bool),
) {
    const CALLS: usize = 200_000;
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", App::guard(Xdp, "eth0"));
    let (traffic, memory) = (wire.traffic(), rig.daemon().peak_kilobytes());

    let mut call = Message::method_call(MANAGER_PATH, method).interface(SERVICE);
    if !wants_reply {
        call = call.with_flags(Flags::NO_REPLY_EXPECTED);
    }
    let calls = call.build(&(Vec::<&str>::new(),)).unwrap().data().repeat(100);
    let mut flooder = deaf_client(&rig);
    flooder.flood(calls, CALLS / 100);
    for tag in 2..5 {
        rig.write_scratch("app.toml", App::guard(Xdp, "eth0").tag(tag));
        rig.ctl("apply app.toml").succeeds();
        assert_eq!(wire.trail(), [tag]);
    }
    thread::sleep(Duration::from_secs(3));
    let grown = rig.daemon().peak_kilobytes() - memory;
    assert!(grown < 20_000, "it grew by {grown} kB");

    let descriptors = rig.daemon().descriptors();
    drop(flooder);
    rig.status("app").is("ready");
    eventually("its connection is let go", || rig.daemon().descriptors() <= descriptors);
    traffic.had_no_gap();
}

cases!(a_flood_of_calls_costs_neither_memory_nor_others_their_turn:
    whose_answers_are_not_read = ("Describe", true),
    that_want_no_answer = ("Describe", false),
    that_make_work = ("Settle", false),
    that_are_unknown = ("Nonsense", true),
);

#[test]
fn a_client_that_takes_no_signals_holds_up_no_change() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    let _stalled = deaf_client(&rig);
    // Far more than its socket holds.
    for tag in 1..=20 {
        let description = format!("{tag}").repeat(50_000);
        rig.run(
            "app",
            format!("description = '{description}'\n{}", App::guard(Xdp, "eth0").tag(tag)),
        );
        assert_eq!(wire.trail(), [tag]);
    }
}
