//! Starting with bpffs and `/run` empty, and `/var` as it was.

use std::{fs, time::Duration};

use bpfapp_tests::{Hook::*, *};
use nix::sys::signal::Signal;

fn boot(rig: &Rig) -> Wire {
    let wire = Wire::new("eth0");
    rig.start_daemon();
    wire
}

#[test]
fn good_files_start_clean() {
    let rig = Rig::without_daemon();
    let wire = boot(&rig);
    rig.run("a", App::guard(Xdp, "eth0"));
    rig.run("b", App::guard(Xdp, "eth0").link("guard_tc", Ingress.on("eth0")).tag(2));
    assert!(wire.blocks());

    rig.power_off();
    let wire = boot(&rig);
    rig.ctl("wait a b").succeeds();
    rig.ctl("status").succeeds();
    assert_eq!(wire.trail(), [1, 2, 2]);
    assert_eq!(rig.hits("a", BLOCKED), 0);
}

fn the_last_good_version_runs_in_place_of(spoil: fn(&Rig)) {
    let rig = Rig::without_daemon();
    let _wire = boot(&rig);
    let object = rig.scratch("app.o");
    files::copy(paths::fixture("guard"), &object);
    let app = App::guard(Xdp, "eth0").bytecode(object);
    rig.run("app", &app);
    let good = rig.run("app", app.tag(7));
    spoil(&rig);
    rig.ctl("reload").fails();

    for _ in 0..2 {
        rig.power_off();
        boot(&rig).until_trail(&[7]);
        let status = rig.until("app", "degraded").is_enforced(true);
        assert_eq!(status["digest"], good["digest"]);
        assert_ne!(status.message(), "");
    }
}

cases!(the_last_good_version_runs_in_place_of:
    a_broken_file = |rig| rig.save("app", "= broken"),
    an_empty_file = |rig| rig.save("app", ""),
    a_missing_directory = |rig| fs::remove_dir_all(rig.path("etc/bpfapp/apps.d")).unwrap(),
    a_missing_object = |rig| fs::remove_file(rig.scratch("app.o")).unwrap(),
    an_unverifiable_object = |rig| files::copy(paths::fixture("guard_broken"), rig.scratch("app.o")),
    a_version_whose_link_fails = |rig| rig.save("app", App::guard(Xdp, "lo").with("mode = 'native'")),
);

#[test]
fn a_version_that_failed_on_an_interface_is_not_taken_before_that_appears() {
    let rig = Rig::without_daemon();
    let _wire = boot(&rig);
    rig.run("app", App::guard(Ingress, "eth0"));
    let in_the_way = Foreign::link(Xdp, "eth0");
    rig.submit("app", App::guard(Xdp, "eth0").tag(2)).is("degraded");
    let is_noted = || rig.stored().iter().any(|file| file.starts_with("refused"));
    eventually("the refusal is noted", is_noted);
    rig.power_off();
    drop(in_the_way);
    rig.start_daemon();
    for _ in 0..2 {
        rig.until("app", "degraded");
        let waits = || rig.status("app").message().contains("it has failed on eth0");
        throughout(Duration::from_secs(1), "it waits, through its retries", waits);
        rig.restart_daemon();
    }
    rig.until("app", "degraded");

    rig.daemon().signal(Signal::SIGSTOP);
    let wire = Wire::new("eth0");
    let in_the_way = Foreign::link(Xdp, "eth0");
    rig.daemon().signal(Signal::SIGCONT);
    wire.until_trail(&[FOREIGN, 1]);
    drop(in_the_way);
    wire.until_trail(&[2]);
    rig.until("app", "ready");
    assert!(!is_noted());
}

#[test]
fn what_was_removed_or_disabled_does_not_come_back() {
    let rig = Rig::without_daemon();
    let _wire = boot(&rig);
    for name in ["removed", "removed-offline", "disabled"] {
        rig.run(name, App::guard(Xdp, "eth0"));
    }
    rig.delete("removed");
    rig.ctl("disable disabled").succeeds();
    rig.power_off();
    fs::remove_file(rig.drop_in("removed-offline")).unwrap();
    rig.save("removed", "= a new file, never good");

    let wire = boot(&rig);
    rig.ctl("reload").fails();
    assert!(wire.is_bare());
    assert_eq!(rig.names(), ["disabled", "removed"]);
    rig.status("removed").is("failed");
}

#[test]
fn apply_lasts_and_apply_runtime_does_not() {
    let rig = Rig::without_daemon();
    let _wire = boot(&rig);
    files::copy(paths::fixture("guard"), rig.scratch("app.o"));
    let app = App::guard(Xdp, "eth0").bytecode("app.o");
    rig.write_scratch("kept.toml", &app);
    rig.write_scratch("fleeting.toml", app.tag(2));
    rig.ctl("apply kept.toml").succeeds();
    rig.ctl("apply fleeting.toml --runtime").succeeds();
    for file in ["app.o", "kept.toml"] {
        fs::remove_file(rig.scratch(file)).unwrap();
    }

    rig.power_off();
    let wire = boot(&rig);
    rig.ctl("reload").succeeds();
    assert_eq!(rig.names(), ["kept"]);
    assert_eq!(wire.trail(), [1]);
}

#[test]
fn a_store_torn_by_the_power_cut_does_not_stop_good_files() {
    let rig = Rig::without_daemon();
    let _wire = boot(&rig);
    rig.run("app", App::guard(Xdp, "eth0"));
    rig.power_off();
    let store = rig.path("var/lib/bpfapp");
    for file in files::list(&store) {
        files::put(store.join(file), "torn");
    }
    boot(&rig).until_trail(&[1]);
    rig.until("app", "ready");
}

#[test]
fn whoever_comes_first_takes_the_xdp_mode_that_another_needs() {
    let rig = Rig::without_daemon();
    let _wire = boot(&rig);
    rig.run("b", App::guard(Xdp, "eth0").tag(2).with("mode = 'generic'"));
    rig.run("a", App::guard(Xdp, "eth0"));
    for _ in 0..6 {
        rig.power_off();
        boot(&rig).until_trail(&[1, 2]);
    }
}
