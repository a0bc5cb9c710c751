//! `daemon.toml`, signals, and starting the daemon.

use std::{fs, time::Duration};

use bpfapp_tests::{Hook::Xdp, *};
use nix::sys::signal::Signal;

#[test]
fn without_watching_only_reload_and_sighup_apply_files() {
    let rig = Rig::start_with("watch = false\naudit_interval = 0.1");
    let wire = Wire::new("eth0");
    let guard = App::guard(Xdp, "eth0");
    rig.run("app", &guard);

    rig.save("app", guard.tag(2));
    throughout(Duration::from_millis(500), "the save is ignored", || wire.trail() == [1]);
    rig.daemon().signal(Signal::SIGHUP);
    wire.until_trail(&[2]);

    fs::remove_file(rig.drop_in("app")).unwrap();
    throughout(DELETION_GRACE, "the deletion is ignored", || wire.trail() == [2]);
    rig.ctl("reload").succeeds();
    assert!(wire.is_bare());
}

#[test]
fn without_watching_interfaces_are_still_followed() {
    let rig = Rig::start_with("watch = false");
    rig.submit("app", App::guard(Xdp, "eth0")).is("waiting");
    Wire::new("eth0").until_trail(&[1]);
}

#[test]
fn reload_reads_the_settings_again() {
    let rig = Rig::start_with("watch = false");
    let wire = Wire::new("eth0");
    rig.write("etc/bpfapp/daemon.toml", "watch = true");
    rig.ctl("reload").succeeds();
    rig.save("app", App::guard(Xdp, "eth0"));
    wire.until_trail(&[1]);
}

fn bad_settings_are_named_and_the_defaults_stand(settings: &str) {
    let rig = Rig::start_with(settings);
    let wire = Wire::new("eth0");
    rig.save("app", App::guard(Xdp, "eth0"));
    wire.until_trail(&[1]);
    rig.ctl("reload").fails().says(&["daemon.toml:1"]);
    assert!(rig.log().contains("daemon.toml"));
}

cases!(bad_settings_are_named_and_the_defaults_stand:
    syntax = "watch = ",
    unknown_key = "wach = false",
    negative_interval = "audit_interval = -1",
);

#[test]
fn a_second_daemon_on_the_same_root_refuses_to_start() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", App::guard(Xdp, "eth0"));
    let ids = rig.ids("app");
    Running::start(&mut rig.daemon_command()).finish().fails().says(&["already running"]);
    rig.status("app").is("ready");
    assert_eq!(rig.ids("app"), ids);
    assert!(wire.blocks());
}

#[test]
fn a_start_outlasts_a_lock_that_a_killed_daemons_child_still_has() {
    let rig = Rig::start();
    rig.kill_daemon();
    let lock = std::fs::File::open(rig.path("run/bpfapp/lock")).unwrap();
    lock.lock().unwrap();
    std::thread::spawn(move || {
        std::thread::sleep(std::time::Duration::from_millis(300));
        lock.unlock()
    });
    rig.start_daemon();
    rig.ctl("status").succeeds();
}

#[test]
fn files_that_are_there_at_start_need_no_reload() {
    let rig = Rig::without_daemon();
    let wire = Wire::new("eth0");
    rig.save("app", App::guard(Xdp, "eth0"));
    rig.start_daemon();
    wire.until_trail(&[1]);
}
