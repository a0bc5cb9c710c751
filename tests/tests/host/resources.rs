//! An idle daemon does nothing, retries back off, and removal leaves nothing.

use std::{thread::sleep, time::Duration};

use bpfapp_tests::{Hook::*, *};

fn wakeups_in(rig: &Rig, period: Duration) -> u64 {
    let before = rig.daemon().wakeups();
    sleep(period);
    rig.daemon().wakeups().abs_diff(before)
}

#[test]
fn an_idle_daemon_has_no_worker_and_wakes_only_for_its_audit() {
    let rig = Rig::start_with("audit_interval = 3600");
    let wire = Wire::new("eth0");
    rig.run("guard", App::guard(Xdp, "eth0").link("guard_tc", Ingress.on("eth0")));
    rig.run("tracer", App::tracer("probes").link("on_kill", ""));
    rig.submit("waiting", App::guard(Xdp, "eth1")).is("waiting");
    rig.submit("broken", "= broken").is("failed");
    eventually("the worker has exited", || rig.other_processes().is_empty());

    let _traffic = wire.traffic();
    eventually("it sleeps for three seconds on end", || {
        wakeups_in(&rig, Duration::from_secs(3)) == 0
    });
}

#[test]
fn reading_a_drop_in_does_not_wake_the_daemon() {
    let rig = Rig::start_with("audit_interval = 3600");
    rig.submit("app", "= broken").is("failed");
    let before = rig.daemon().wakeups();
    for _ in 0..100 {
        std::fs::read(rig.drop_in("app")).unwrap();
        sleep(Duration::from_millis(2));
    }
    let wakeups = rig.daemon().wakeups().saturating_sub(before);
    assert!(wakeups < 20, "{wakeups} wake-ups for 100 reads");
}

#[test]
fn a_missing_object_is_retried_ever_more_rarely_until_it_appears() {
    let rig = Rig::start_with("audit_interval = 3600");
    let wire = Wire::new("eth0");
    let object = rig.scratch("late.o");
    rig.submit("app", App::guard(Xdp, "eth0").bytecode(&object)).is("failed").says(&["late.o"]);

    eventually("retries are over a second apart", || {
        wakeups_in(&rig, Duration::from_millis(1200)) == 0
    });
    files::copy(paths::fixture("guard"), object);
    wire.until_trail(&[1]);
    assert_eq!(rig.until("app", "ready").message(), "");
}

#[test]
fn a_link_that_failed_is_retried_until_it_can_attach() {
    let rig = Rig::start_with("audit_interval = 3600");
    let wire = Wire::with_mtu("eth0", 9000);
    rig.submit("app", App::guard(Xdp, "eth0").with("mode = 'native'")).is("failed");
    let ids = rig.ids("app");
    ip("link set peer-eth0 mtu 1500");
    ip("link set eth0 mtu 1500");
    wire.until_trail(&[1]);
    assert_eq!(rig.ids("app"), ids);
}

#[test]
fn removal_leaves_no_pin_program_map_descriptor_or_stored_file() {
    // Every program of this test, chains too, holds a map of this size, and no other test's does.
    const SIZE: u32 = 4099;
    let rig = Rig::start();
    let _wires = ["eth0", "eth1"].map(Wire::new);
    let guard = App::guard(Xdp, "eth*")
        .link("guard_tc", Egress.on("eth*"))
        .map("hits", &format!("max_entries = {SIZE}"));
    let tracer =
        App::tracer("probes").link("on_kill", "").map("events", &format!("max_entries = {SIZE}"));
    let cycle = || {
        rig.run("a", &guard);
        rig.run("b", &guard);
        rig.run("tracer", &tracer);
        rig.run("a", guard.clone().version("guard_v2"));
        rig.submit("b", guard.clone().version("guard_broken")).is("degraded");
        assert!(kernel::maps_of_size(SIZE) >= 3);
        for name in ["a", "b", "tracer"] {
            rig.delete(name);
        }
        assert_eq!(rig.pins(), [""; 0]);
        eventually("the kernel has freed it all", || kernel::maps_of_size(SIZE) == 0);
    };
    cycle();
    let descriptors = rig.daemon().descriptors();
    for _ in 0..3 {
        cycle();
    }
    eventually("no descriptor has leaked", || rig.daemon().descriptors() <= descriptors);
    eventually("the store is empty", || rig.stored().is_empty());
}

#[test]
fn clients_leave_no_descriptors_behind() {
    let rig = Rig::start();
    rig.run("app", App::fixture("guard").program("guard_xdp"));
    let descriptors = rig.daemon().descriptors();
    for _ in 0..20 {
        rig.ctl("map dump app hits").succeeds();
        rig.ctl("map dump app absent").fails();
    }
    eventually("no descriptor has leaked", || rig.daemon().descriptors() <= descriptors);
}
