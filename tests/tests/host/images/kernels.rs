//! Choosing the object by the kernel's release.

use nix::mount::{MsFlags, mount};

use super::*;

/// What the next daemon takes for the release. Only this test's processes see it.
fn install_kernel(release: &str) {
    let (file, none) = (temporary(format!("{release}\n")), None::<&str>);
    mount(Some(&file), "/proc/sys/kernel/osrelease", none, MsFlags::MS_BIND, none).unwrap();
}

fn boot(release: &str) -> (Rig, Wire) {
    let rig = Rig::without_daemon();
    install_kernel(release);
    rig.start_daemon();
    (rig, Wire::new("eth0"))
}

fn reboot_into(rig: &Rig, release: &str) -> Wire {
    install_kernel(release);
    reboot(rig)
}

fn mapped(rest: &str) -> App {
    let (one, two) = (object(1), object(2));
    guard(&format!(
        r"kernels = [{{ release = '6.1.0-18-amd64', path = {one:?} }}, {{ release = '/^6\.1\./', path = {two:?} }}]{rest}"
    ))
}

#[test]
fn the_first_match_wins_and_no_match_is_a_failure() {
    let (rig, wire) = boot("6.1.0-18-amd64+");
    rig.run("app", mapped(""));
    assert_eq!(wire.trail(), [1]);
    rig.ctl("check --kernel 6.1.0-19-amd64").succeeds().says(&["app.toml: ok", "guard_v2.bpf.o"]);
    rig.ctl("check --kernel 6.12.3")
        .fails()
        .says(&["app.toml:1", "no entry of kernels matches 6.12.3"]);

    reboot_into(&rig, "6.1.0-19-amd64").until_trail(&[2]);
    let wire = reboot_into(&rig, "6.12.3");
    rig.until("app", "failed").says(&["matches 6.12.3"]).is_enforced(false);
    rig.ctl("status").fails();
    assert!(wire.is_bare(), "an object for another kernel was loaded");
    rig.run("app", mapped(&format!(", path = {:?}", object(1))));
    assert_eq!(wire.trail(), [1]);
}

#[test]
fn a_bad_edit_leaves_the_last_good_version_on_the_kernels_that_it_is_for() {
    let (rig, wire) = boot("6.1.5");
    rig.run("app", mapped(""));
    rig.submit("app", guard("kernels = [{ release = '6.1', path = 'a.o' }]")).is("degraded");
    assert_eq!(wire.trail(), [2]);
    reboot_into(&rig, "6.1.6").until_trail(&[2]);
    rig.ctl("rollback app").succeeds();
    let wire = reboot_into(&rig, "6.2.0");
    rig.until("app", "failed");
    assert!(wire.is_bare());
    reboot_into(&rig, "6.1.7").until_trail(&[2]);
}

#[test]
fn with_skip_it_is_unloaded_and_disabled() {
    let (rig, wire) = boot("6.1.5");
    rig.run("app", mapped(", unmatched = 'skip'"));
    rig.ctl("check --kernel 7.0").succeeds().says(&["skipped on kernel 7.0"]);
    let elsewhere = guard("kernels = [{ release = '7.0', path = 'new.o' }], unmatched = 'skip'");
    rig.submit("app", &elsewhere).is("disabled").says(&["skipped on kernel 6.1.5"]);
    assert!(wire.is_bare());

    apply(&rig, &elsewhere).succeeds().says(&["disabled"]);
    rig.ctl("plan app.toml").succeeds();
    rig.ctl("disable app").succeeds();
    rig.ctl("enable app").succeeds();
    files::copy(object(1), rig.scratch("new.o"));
    reboot_into(&rig, "7.0").until_trail(&[1]);
}

#[test]
fn the_release_goes_into_the_name_of_an_image_or_a_file() {
    let (rig, wire) = boot("6.12.3-1~bpo+");
    let registry = Registry::start();
    registry.push(&object(2), "app:6.12.3-1_bpo");
    let image = registry.image("app:${KERNEL_FULL_VERSION}");
    apply(&rig, &guard(&format!("kernels = [{{ release = '/^6/', image = '{image}' }}]")))
        .succeeds();
    assert_eq!(wire.trail(), [2]);
    rig.ctl("check app.toml").succeeds();
    rig.ctl("check app.toml --kernel 6.13.0").fails().says(&["app.toml:1", "has no 6.13.0"]);
    rig.ctl("check app.toml --kernel 6.13.0 --offline").succeeds().says(&["not checked"]);

    files::copy(object(1), rig.scratch("6.12/app.o"));
    files::copy(object(2), rig.scratch("6.13/app.o"));
    apply(&rig, &guard("kernels = [], path = '${KERNEL_X}.${KERNEL_Y}/app.o'")).succeeds();
    assert_eq!(wire.trail(), [1]);
    reboot_into(&rig, "6.13.0").until_trail(&[2]);
}

#[test]
fn apply_keeps_a_copy_of_this_kernels_object() {
    let (rig, _wire) = boot("6.1.5");
    files::copy(object(1), rig.scratch("old.o"));
    files::copy(object(2), rig.scratch("new.o"));
    apply(&rig, &guard("kernels = [{ release = '6.1.5', path = 'old.o' }], path = 'new.o'"))
        .succeeds();
    std::fs::remove_file(rig.scratch("old.o")).unwrap();
    reboot_into(&rig, "7.0").until_trail(&[2]);
    reboot_into(&rig, "6.1.5").until_trail(&[1]);
    rig.until("app", "ready");
}
