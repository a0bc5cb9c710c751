//! Finding and following a uprobe's target.

use std::{fs, path::Path};

use bpfapp_tests::*;

fn probe_of(binary: &Path) -> App {
    App::fixture("probes").link("on_call", format!("target = {binary:?}, function = 'probed_a'"))
}

#[test]
fn a_pid_limits_it_to_one_process() {
    let rig = Rig::start();
    let binary = rig.scratch("callee");
    Callee::install(&binary);
    let [mut watched, mut other] = [(); 2].map(|()| Callee::start(&binary));
    rig.run("app", probe_of(&binary).with(format!("pid = {}", watched.pid())));
    watched.call(1);
    other.call(2);
    assert_eq!(rig.events("app"), (1, 1));
}

fn a_library_is_found_by_name(name: &str) {
    let rig = Rig::start();
    let mut callee = Callee::start(&paths::program("bpfapp-callee"));
    let pid = callee.pid();
    let link = format!("target = '{name}', function = 'getsid', pid = {pid}");
    rig.run("app", App::fixture("probes").link("on_call", link));
    callee.call(pid);
    assert_eq!(rig.events("app"), (1, pid.into()));
}

cases!(a_library_is_found_by_name: short = "libc", with_version = "libc.so.6");

#[test]
fn a_replaced_binary_is_followed() {
    let rig = Rig::start();
    let binary = rig.scratch("callee");
    Callee::install(&binary);
    rig.run("app", probe_of(&binary));
    let ids = rig.ids("app");

    Callee::install_other_build(&binary);
    let mut callee = Callee::start(&binary);
    eventually("the new binary is probed", || {
        callee.call(5);
        rig.events("app").0 > 0
    });
    assert_eq!(rig.events("app").1, 1005);
    assert_eq!(rig.ids("app"), ids);
}

#[test]
fn a_binary_that_is_not_there_yet_is_waited_for() {
    let rig = Rig::start();
    let binary = rig.scratch("opt/bin/callee");
    rig.submit("app", probe_of(&binary)).is("waiting").is_enforced(false);

    Callee::install(&binary);
    let mut callee = Callee::start(&binary);
    eventually("it is probed", || {
        callee.call(5);
        rig.events("app").1 == 5
    });
    rig.until("app", "ready");

    fs::remove_file(binary).unwrap();
    rig.until("app", "waiting");
    rig.ctl("reload");
    callee.call(6);
    assert_eq!(rig.events("app").1, 6, "the removed file is probed while it runs");
}

#[test]
fn a_function_that_the_binary_lacks_is_named() {
    let rig = Rig::start();
    let binary = rig.scratch("callee");
    Callee::install(&binary);
    let app =
        App::fixture("probes").link("on_call", format!("target = {binary:?}, function = 'absent'"));
    rig.submit("app", app).is("failed").says(&["absent", "callee"]);
}

#[test]
fn a_restart_neither_loses_nor_doubles_it() {
    let rig = Rig::start();
    let binary = rig.scratch("callee");
    Callee::install(&binary);
    rig.run("app", probe_of(&binary));
    let mut callee = Callee::start(&binary);

    rig.kill_daemon();
    callee.call(1);
    rig.start_daemon();
    rig.ctl("reload").succeeds();
    callee.call(2);
    assert_eq!(rig.events("app"), (2, 2));
}

#[test]
fn a_command_that_is_installed_later_is_found() {
    let rig = Rig::without_daemon();
    rig.write("etc/bpfapp/daemon.toml", "audit_interval = 0.2");
    let binary = rig.scratch("bin/callee");
    fs::create_dir_all(rig.scratch("bin")).unwrap();
    let mut daemon = rig.daemon_command();
    let _daemon = Running::start(daemon.env("PATH", rig.scratch("bin")));
    rig.save("app", probe_of(Path::new("callee")));
    rig.ctl("wait app --timeout 0.5").fails();
    Callee::install(&binary);
    rig.ctl("wait app --timeout 30").succeeds();
    Callee::start(&binary).call(1);
    assert_eq!(rig.events("app"), (1, 1));
}
