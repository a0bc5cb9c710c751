//! Taking back a change that is valid but bad.

use std::time::Duration;

use bpfapp_tests::{Hook::*, *};

fn guard(tag: u8) -> App {
    App::guard(Xdp, "eth0").tag(tag)
}

fn apply(rig: &Rig, app: App, options: &str) -> Outcome {
    rig.write_scratch("app.toml", app);
    rig.ctl(format!("apply app.toml {options}").trim())
}

#[test]
fn rollback_hides_the_file_until_it_is_removed_and_lasts_over_a_reboot() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", guard(1));
    rig.ctl("rollback app").fails().says(&["no earlier version"]);
    rig.run("app", guard(2));
    // A comment is no version.
    rig.run("app", format!("# why\n{}", guard(2)));
    let traffic = wire.traffic();
    rig.ctl("rollback app").succeeds().says(&["apps.d/app.toml", "remove app"]);
    rig.ctl("reload").succeeds();
    assert_eq!(wire.trail(), [1]);
    traffic.saw_only(&[&[2], &[1]]);

    rig.power_off();
    let wire = Wire::new("eth0");
    rig.start_daemon();
    wire.until_trail(&[1]);
    rig.ctl("remove app").succeeds();
    assert_eq!(wire.trail(), [2]);
}

#[test]
fn rollback_undoes_an_override_an_overwritten_object_and_a_changed_map() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    let object = rig.scratch("app.o");
    files::copy(paths::fixture("guard"), &object);
    rig.run("app", guard(1).bytecode(&object));
    assert!(wire.blocks());
    files::copy(paths::fixture("guard_wide"), &object);
    rig.write("etc/bpfapp/apps.d/app.d/1.toml", "globals.tag = 2\nmaps.hits.on_change = 'copy'");
    rig.ctl("reload").succeeds();
    assert_eq!(wire.trail(), [2]);

    rig.ctl("rollback app").succeeds();
    assert_eq!(rig.hits("app", BLOCKED), 1);
    assert_eq!(wire.trail(), [1]);
    rig.ctl("disable app").succeeds();
    assert!(wire.is_bare());
}

#[test]
fn rollback_of_a_refused_change_declares_what_still_runs() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", guard(1));
    rig.run("app", guard(2));
    rig.submit("app", "= broken").is("degraded");
    rig.ctl("rollback app").succeeds();
    rig.status("app").is("ready");
    assert_eq!(wire.trail(), [2]);
}

#[test]
fn a_second_rollback_goes_forward_again() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    apply(&rig, guard(1), "").succeeds();
    apply(&rig, guard(2), "").succeeds();
    for tag in [1, 2] {
        // The store is collected in the meantime.
        throughout(Duration::from_millis(2300), "it is on the hook", || wire.blocks());
        rig.ctl("rollback app").succeeds();
        assert_eq!(wire.trail(), [tag]);
    }
}

fn an_unconfirmed_change_is_reverted_over(first: fn(&Rig)) {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    first(&rig);
    let all_files = files::list(rig.path("etc"));
    let traffic = wire.traffic();
    apply(&rig, guard(2), "--confirm 3s").succeeds().says(&["confirm app"]);
    assert!(rig.status("app")["confirm_by"].is_u64());
    apply(&rig, guard(3), "--confirm 3s").succeeds();
    rig.kill_daemon();
    rig.start_daemon();
    wire.until_trail(&[1]);
    traffic.saw_only(&[&[1], &[2], &[3]]);
    assert_eq!(rig.until("app", "ready").message(), "");
    assert_eq!(files::list(rig.path("etc")), all_files);
    rig.ctl("confirm app").fails().says(&["no change to confirm"]);
}

cases!(an_unconfirmed_change_is_reverted_over:
    a_drop_in = |rig| drop(rig.run("app", guard(1))),
    an_applied_file = |rig| drop(apply(rig, guard(1), "").succeeds()),
    a_runtime_file = |rig| drop(apply(rig, guard(1), "--runtime").succeeds()),
);

#[test]
fn an_unconfirmed_first_version_goes_even_if_its_time_ran_out_with_no_daemon() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    apply(&rig, guard(1), "--confirm 1s").succeeds();
    rig.kill_daemon();
    throughout(Duration::from_millis(1200), "it is on the hook", || wire.blocks());
    rig.start_daemon();
    wire.until_trail(&[]);
    eventually("it is gone", || rig.names().is_empty());
    assert_eq!(files::list(rig.path("run/bpfapp/control.d")), [""; 0]);
}

#[test]
fn reverting_does_not_load_an_object_that_was_rebuilt_in_place() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    let object = rig.scratch("app.o");
    files::copy(paths::fixture("guard"), &object);
    let good = rig.run("app", guard(1).bytecode(&object));
    files::copy(paths::fixture("guard_v2"), &object);
    apply(&rig, guard(2).bytecode(&object), "--confirm 0.5").succeeds();
    eventually("it is reverted", || rig.status("app")["confirm_by"].is_null());
    rig.ctl("reload").succeeds();
    assert_eq!(rig.status("app")["digest"], good["digest"]);
    assert_eq!(wire.trail(), [1]);
}

#[test]
fn a_reboot_keeps_only_what_was_confirmed() {
    let rig = Rig::start();
    let _wire = Wire::new("eth0");
    rig.run("app", guard(1));
    for (tag, confirmed, after_reboot) in [(2, false, 1), (3, true, 3)] {
        apply(&rig, guard(tag), "--confirm 1h").succeeds();
        if confirmed {
            let ids = rig.ids("app");
            rig.ctl("confirm app").succeeds();
            assert_eq!(rig.ids("app"), ids);
            assert_eq!(files::list(rig.path("run/bpfapp/control.d")), [""; 0]);
        }
        rig.power_off();
        let wire = Wire::new("eth0");
        rig.start_daemon();
        wire.until_trail(&[after_reboot]);
    }
}

#[test]
fn a_refused_change_starts_no_trial_and_rollback_ends_one() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", guard(1));
    apply(&rig, guard(2).version("guard_broken"), "--confirm 1h").fails();
    assert_eq!(files::list(rig.path("run/bpfapp/control.d")), [""; 0]);
    apply(&rig, guard(2), "--confirm 1h").succeeds();
    rig.ctl("rollback app").succeeds();
    assert_eq!(wire.trail(), [1]);
    assert_eq!(files::list(rig.path("run/bpfapp/control.d")), [""; 0]);
}

fn unload_all_detaches_everything_until_a_reload(daemon_runs: bool) {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("a", guard(1).link("guard_tc", Ingress.on("eth0")));
    rig.run("b", guard(2));
    if !daemon_runs {
        rig.stop_daemon();
    }
    rig.ctl("unload --all").succeeds();
    assert!(wire.is_bare());
    assert_eq!(rig.pins(), [""; 0]);
    if daemon_runs {
        rig.save("a", guard(1).link("guard_tc", Ingress.on("eth0")));
        rig.status("a").is("disabled").says(&["reload"]);
    } else {
        rig.start_daemon();
    }
    rig.ctl("reload").succeeds();
    assert_eq!(wire.trail(), [1, 2, 1]);
}

cases!(unload_all_detaches_everything_until_a_reload: with_a_daemon = true, without = false);

#[test]
fn a_link_that_failed_before_does_not_keep_a_change_from_being_reverted() {
    let rig = Rig::start();
    let [wire, _occupied] = ["eth0", "eth1"].map(Wire::new);
    let _foreign = Foreign::link(Xdp, "eth1");
    rig.submit("app", App::guard(Xdp, "eth*")).is("degraded");
    apply(&rig, guard(2), "--confirm 0.5").succeeds();
    wire.until_trail(&[1]);
}

#[test]
fn what_was_disabled_in_haste_can_still_be_rolled_back() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", guard(1));
    rig.run("app", guard(2));
    for command in ["disable app", "rollback app", "enable app"] {
        rig.ctl(command).succeeds();
    }
    assert_eq!(wire.trail(), [1]);
}

#[test]
fn a_version_that_a_hook_will_not_let_go_stays_whole() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", guard(1).with("mode = 'native'"));
    rig.run("app", App::fixture("tail").link("entry", Xdp.on("eth0")));
    rig.save("other", guard(7).with("mode = 'generic'"));
    rig.ctl("reload --force").succeeds();
    let traffic = wire.traffic();

    rig.ctl("rollback app").fails().says(&["share a mode"]);
    rig.restart_daemon();
    rig.submit("other", guard(8).with("mode = 'generic'")).is("ready");
    traffic.saw_only(&[&[40, 41, 7], &[40, 41, 8]]);

    std::fs::remove_file(rig.drop_in("other")).unwrap();
    eventually("it has gone back", || rig.ctl("reload --force").code == Some(0));
    assert_eq!(wire.trail(), [1]);
    assert!(rig.pins().iter().all(|pin| !pin.starts_with("stranded")), "{:?}", rig.pins());
}

#[test]
fn an_edit_of_entries_beside_an_entries_file_is_a_change_of_its_own() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.write_scratch("list", "# none");
    let version = |tag, packets: u64| {
        let entries = format!("entries = [{{ key = 1, value.packets = {packets} }}]");
        guard(tag).map("hits", &format!("{entries}\nentries_file = {:?}", rig.scratch("list")))
    };
    for (tag, packets) in [(1, 10), (2, 10), (2, 20)] {
        rig.run("app", version(tag, packets));
    }
    rig.ctl("rollback app").succeeds();
    assert_eq!((wire.trail(), rig.hits("app", 1)), (vec![2], 10));
}
