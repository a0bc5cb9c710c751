//! Replacing a running version: what is kept, what is refused, and that no frame notices.

use bpfapp_tests::{Hook::*, *};
use nix::{sys::signal::kill, unistd::getpid};

fn no_frame_is_missed_or_seen_twice(hook: Hook) {
    let rig = Rig::start();
    let wire = Wire::new("eth0").at(hook);
    rig.run("app", App::guard(hook, "eth0"));
    let (link, old) = (wire.attachment().link, rig.ids("app"));
    let traffic = wire.traffic();
    for version in ["guard_v2", "guard", "guard_v2"] {
        rig.save("app", App::guard(hook, "eth0").version(version));
        rig.ctl("reload").succeeds();
        traffic.flow();
    }
    let seen = traffic.saw_only(&[&[1], &[2]]);
    assert_eq!(rig.hits("app", BLOCKED), seen.sent);
    assert_eq!(rig.ids("app").maps["hits"], old.maps["hits"]);
    assert_eq!(wire.attachment().link, link);
    eventually("the old program is gone", || !kernel::has_program(old.programs[hook.guard()]));
}

cases!(no_frame_is_missed_or_seen_twice: xdp = Xdp, tc_ingress = Ingress, tc_egress = Egress);

#[test]
fn overwriting_the_object_and_reloading_is_an_upgrade() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    let object = rig.scratch("app.o");
    files::copy(paths::fixture("guard"), &object);
    let old = rig.run("app", App::guard(Xdp, "eth0").bytecode(&object));

    std::fs::copy(paths::fixture("guard_v2"), &object).unwrap();
    assert!(wire.blocks());
    rig.ctl("reload").succeeds();
    assert_eq!(wire.trail(), [2]);
    assert_eq!(rig.hits("app", BLOCKED), 1);
    assert_ne!(rig.status("app")["digest"], old["digest"]);
}

#[test]
fn a_tracer_is_upgraded_with_its_map() {
    let rig = Rig::start();
    let tracer = App::tracer("probes").link("on_kill", "");
    rig.run("app", &tracer);
    let old = rig.program_id("app", "on_kill");
    kill(getpid(), None).unwrap();
    rig.run("app", tracer.global("step", 10));
    eventually("the old program is gone", || !kernel::has_program(old));
    kill(getpid(), None).unwrap();
    assert_eq!(rig.events("app").0, 11);
}

/// A guard that has counted one blocked frame.
fn start_guard() -> (Rig, Wire, App) {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    let guard = App::guard(Xdp, "eth0");
    rig.run("app", &guard);
    assert!(wire.blocks());
    (rig, wire, guard)
}

#[test]
fn a_changed_map_is_refused_and_what_differs_is_listed() {
    let (rig, wire, guard) = start_guard();
    let ids = rig.ids("app");
    for (change, field) in [
        (guard.clone().map("hits", "max_entries = 32"), "max_entries"),
        (guard.clone().version("guard_wide"), "value"),
        (guard.clone().version("guard_split"), "value"),
    ] {
        rig.submit("app", change).is("degraded").is_enforced(true).says(&[
            "hits",
            field,
            "on_change",
        ]);
        assert_eq!(wire.trail(), [1]);
        assert_eq!(rig.ids("app"), ids);
    }
    rig.run("app", guard);
    assert_eq!(rig.ids("app"), ids);
}

#[test]
fn recreate_gives_an_empty_map_at_the_same_path_only_when_it_changed() {
    let (rig, wire, guard) = start_guard();
    let guard = guard.map("hits", "on_change = 'recreate'");
    rig.run("app", guard.clone().version("guard_v2"));
    assert_eq!(rig.hits("app", BLOCKED), 1);

    rig.run("app", guard.version("guard_wide"));
    assert_eq!(rig.map("app", "hits").value_size(), 16);
    assert_eq!(rig.hits("app", BLOCKED), 0);
    assert!(wire.blocks());
    assert_eq!(rig.hits("app", BLOCKED), 1);
}

#[test]
fn copy_carries_the_entries_into_the_new_map_or_is_refused() {
    let (rig, wire, guard) = start_guard();
    let sized =
        |size| guard.clone().map("hits", &format!("on_change = 'copy'\nmax_entries = {size}"));
    rig.run("app", sized(64));
    assert!(wire.blocks());
    assert_eq!(rig.map("app", "hits").max_entries(), 64);
    assert_eq!(rig.hits("app", BLOCKED), 2);

    // It holds two ports by now.
    rig.submit("app", sized(1)).is("degraded").says(&["hits"]);
    assert_eq!(rig.map("app", "hits").max_entries(), 64);
}

/// Its trail is: version, `level`, `stock` counting down in .data, `seen` counting up in .bss.
fn state(version: &str) -> App {
    App::fixture(version).link("report", Xdp.on("eth0"))
}

#[test]
fn data_of_the_same_layout_is_kept_and_only_changed_declarations_are_written() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", state("state").global("level", 6).global("stock", 50));
    assert_eq!(wire.open_trail(), [1, 6, 49, 1]);
    let maps = rig.ids("app").maps;

    rig.run("app", state("state_v2").global("level", 7).global("stock", 50));
    assert_eq!(wire.open_trail(), [2, 7, 48, 2]);
    for section in ["%2edata", "%2ebss"] {
        assert_eq!(rig.ids("app").maps[section], maps[section]);
    }

    rig.run("app", state("state_v2").global("level", 7).global("stock", 20));
    assert_eq!(wire.open_trail(), [2, 7, 19, 3]);
}

#[test]
fn data_of_another_layout_is_copied_by_name_and_type() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", state("state"));
    assert_eq!(wire.open_trail(), [1, 5, 99, 1]);
    rig.run("app", state("state_moved").global("level", 8));
    assert_eq!(wire.open_trail(), [3, 8, 98, 2, 77]);
    rig.run("app", state("state_retyped").global("level", 8));
    assert_eq!(wire.open_trail(), [4, 8, 97, 1]);
}

#[test]
fn a_filled_program_array_is_replaced_and_no_tail_call_fails() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    let tail = |version| App::fixture(version).program("callee").link("entry", Xdp.on("eth0"));
    rig.run("app", tail("tail"));
    // Asking after the array itself would take it up again just as the kernel clears it.
    let old = rig.program_id("app", "callee");
    let traffic = wire.traffic();
    rig.run("app", tail("tail_v2"));
    eventually("the old array is empty", || !kernel::has_program(old));
    rig.stop_daemon();
    traffic.saw_only(&[&[40, 41], &[50, 51]]);
}

#[test]
fn nothing_is_swapped_unless_every_program_verifies() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    let both = App::guard(Ingress, "eth0").link("guard_xdp", Xdp.on("eth0"));
    let good = rig.run("app", &both);
    let ids = rig.ids("app");
    let traffic = wire.traffic();
    let status = rig.submit("app", both.version("guard_broken")).is("degraded").is_enforced(true);
    traffic.saw_only(&[&[1, 1]]);
    assert_eq!(rig.ids("app"), ids);
    assert_eq!(status["digest"], good["digest"]);
    assert_ne!(status["desired_digest"], good["digest"]);
}

/// The loopback driver has no native XDP.
const IMPOSSIBLE_LINK: &str = "interface = 'lo', mode = 'native'";

#[test]
fn an_upgrade_with_a_link_that_fails_is_undone() {
    let rig = Rig::start();
    let [eth0, eth1] = ["eth0", "eth1"].map(Wire::new);
    let both = App::guard(Ingress, "eth0").link("guard_xdp", Xdp.on("eth0"));
    rig.run("app", &both);
    let (ids, link) = (rig.ids("app"), eth0.attachment().link);
    let traffic = eth0.traffic();

    let change = both.tag(2).link("guard_xdp", Xdp.on("eth1")).link("guard_xdp", IMPOSSIBLE_LINK);
    rig.submit("app", change).is("degraded").is_enforced(true).says(&["lo"]);
    // A retry may be under way at any moment.
    eth0.until_trail(&[1, 1]);
    eth1.until_trail(&[]);
    let seen = traffic.had_no_gap();
    assert!(seen.trails.iter().all(|trail| trail.len() == 2), "{seen:?}");
    assert_eq!(rig.hits("app", BLOCKED), seen.sent);
    assert_eq!((rig.ids("app"), eth0.attachment().link), (ids, link));
}

#[test]
fn an_undone_upgrade_leaves_the_data_as_it_was() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", state("state"));
    rig.submit("app", state("state_v2").global("level", 9).link("report", IMPOSSIBLE_LINK))
        .is("degraded");
    assert_eq!(wire.open_trail(), [1, 5, 99, 1]);
}

#[test]
fn a_link_that_was_failing_already_does_not_hold_an_upgrade_back() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    let app = App::guard(Xdp, "eth0").link("guard_xdp", IMPOSSIBLE_LINK);
    let status = rig.submit("app", &app).is("degraded").is_enforced(false);
    assert_eq!(status.targets("failed"), ["lo"]);
    assert_eq!(wire.trail(), [1]);
    rig.submit("app", app.tag(2)).is("degraded");
    assert_eq!(wire.trail(), [2]);
}
