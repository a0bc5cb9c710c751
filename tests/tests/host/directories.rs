//! Which files make an application: precedence, overrides and masking.

use std::fs;

use bpfapp_tests::{Hook::Xdp, *};
use serde_json::json;

const STRONGEST_FIRST: [&str; 6] = [
    "run/bpfapp/control.d",
    "etc/bpfapp/control.d",
    "etc/bpfapp/apps.d",
    "run/bpfapp/apps.d",
    "etc/bpfapp/kubernetes.d",
    "usr/lib/bpfapp/apps.d",
];

fn guard() -> App {
    App::guard(Xdp, "eth0")
}

#[test]
fn the_strongest_directory_wins_and_the_status_names_what_it_hides() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    let drop_ins = STRONGEST_FIRST.map(|directory| rig.path(directory).join("app.toml"));
    for (tag, drop_in) in (1..).zip(&drop_ins) {
        files::put(drop_in, guard().tag(tag).to_string());
    }
    for (rank, drop_in) in drop_ins.iter().enumerate() {
        rig.ctl("reload").succeeds();
        assert_eq!(wire.trail(), [rank as u8 + 1]);
        let status = rig.status("app");
        assert_eq!(status["files"], json!([drop_in]));
        assert_eq!(status["hidden"], json!(drop_ins[rank + 1..]));
        fs::remove_file(drop_in).unwrap();
    }
}

#[test]
fn every_directory_is_watched_even_if_it_appears_late() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    for (tag, directory) in (1..).zip(STRONGEST_FIRST.iter().rev()) {
        rig.write(&format!("{directory}/app.toml"), guard().tag(tag));
        wire.until_trail(&[tag]);
    }
}

#[test]
fn a_broken_file_does_not_hand_over_to_the_one_that_it_hides() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.write("usr/lib/bpfapp/apps.d/app.toml", guard().tag(2));
    rig.run("app", guard());
    rig.submit("app", "= broken").is("degraded");
    assert_eq!(wire.trail(), [1]);
}

#[test]
fn overrides_apply_in_name_order_whatever_their_directory() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.write("etc/bpfapp/apps.d/app.d/10-first.toml", "globals.tag = 2");
    rig.write("usr/lib/bpfapp/apps.d/app.d/20-last.toml", "globals.tag = 3");
    let status = rig.run("app", guard());
    assert_eq!(wire.trail(), [3]);
    assert_eq!(status["files"].as_array().unwrap().len(), 3);
}

#[test]
fn overrides_merge_tables_and_replace_other_values() {
    let rig = Rig::start();
    let [eth0, eth1] = ["eth0", "eth1"].map(Wire::new);
    rig.write(
        "run/bpfapp/apps.d/app.d/local.toml",
        "description = 'mine'\nglobals.port = 53\nprograms.guard_xdp.links = [{ interface = 'eth1' }]",
    );
    let status = rig.run("app", guard().tag(4));
    assert_eq!(status["description"], "mine");
    assert!(eth0.is_bare());
    assert_eq!(eth1.trail(), [4]);
    assert_eq!(eth1.probe(53), None);
}

#[test]
fn saving_and_deleting_an_override_takes_effect() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", guard());
    let path = rig.path("etc/bpfapp/apps.d/app.d/tag.toml");
    for tag in [2, 3] {
        files::put(&path, format!("globals.tag = {tag}"));
        wire.until_trail(&[tag]);
    }
    fs::remove_file(path).unwrap();
    wire.until_trail(&[1]);
}

#[test]
fn a_relative_path_starts_at_the_file_that_set_it() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    files::copy(paths::fixture("guard"), rig.path("etc/bpfapp/apps.d/app.o"));
    rig.run("app", guard().bytecode("app.o"));
    assert_eq!(wire.trail(), [1]);

    files::copy(paths::fixture("guard_v2"), rig.path("run/bpfapp/apps.d/app.d/app.o"));
    rig.write("run/bpfapp/apps.d/app.d/object.toml", "bytecode = { path = 'app.o' }");
    rig.ctl("reload").succeeds();
    assert_eq!(wire.trail(), [2]);
}

#[test]
fn an_override_alone_is_no_application() {
    let rig = Rig::start();
    rig.write("etc/bpfapp/apps.d/app.d/all.toml", guard());
    rig.ctl("reload").succeeds();
    assert!(rig.names().is_empty());
}

#[test]
fn a_link_to_dev_null_masks_a_weaker_file() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.write("usr/lib/bpfapp/apps.d/app.toml", guard());
    rig.ctl("reload").succeeds();
    let map = rig.map("app", "hits").id();

    files::symlink("/dev/null", rig.drop_in("app"));
    rig.until("app", "disabled").is_enforced(false);
    wire.until_trail(&[]);
    eventually("the map is gone", || !kernel::has_map(map));

    rig.delete("app");
    assert_eq!(wire.trail(), [1]);
}

#[test]
fn enable_false_loads_nothing() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.submit("app", format!("enable = false\n{}", guard())).is("disabled");
    assert!(wire.is_bare());
    assert!(!rig.pin("app", "programs/guard_xdp").exists());
    rig.ctl("status").succeeds();
}

#[test]
fn names_may_hold_dots_and_at_signs_and_64_bytes() {
    let rig = Rig::start();
    let names = ["0_a-b", "a.b@c.toml", &"n".repeat(64)];
    for name in names {
        rig.run(name, App::fixture("guard").program("guard_xdp"));
    }
    assert!(rig.path("sys/fs/bpf/bpfapp/apps/a%2eb@c%2etoml/maps/hits").exists());
    let ids = names.map(|name| rig.ids(name));
    rig.restart_daemon();
    rig.ctl("reload").succeeds();
    assert_eq!(rig.names(), names);
    assert_eq!(names.map(|name| rig.ids(name)), ids);
}
