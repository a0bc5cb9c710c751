//! Each command of `bpfappctl`, and its exit codes.

use std::{fs, os::unix::process::CommandExt, process::Command};

use bpfapp_tests::{Hook::*, *};
use serde_json::json;
use sha2::{Digest, Sha256};

fn guard() -> App {
    App::guard(Xdp, "eth0")
}

#[test]
fn wrong_usage_exits_2() {
    let rig = Rig::without_daemon();
    for line in [
        "",
        "frobnicate",
        "status --frob",
        "status a b",
        "apply",
        "remove",
        "enable",
        "check",
        "cat",
        "init",
        "map dump app",
        "wait --timeout soon",
    ] {
        rig.ctl(line).exits(2);
    }
}

#[test]
fn without_a_daemon_a_call_fails_and_names_the_socket() {
    let rig = Rig::without_daemon();
    rig.write_scratch("app.toml", guard());
    for line in
        ["status", "reload", "apply app.toml", "remove app", "disable app", "map dump app hits"]
    {
        rig.ctl(line).fails().says(&["bpfappd", "run/bpfapp/private"]);
    }
}

#[test]
fn an_unknown_application_is_refused_by_name() {
    let rig = Rig::start();
    for line in [
        "status ghost",
        "remove ghost",
        "enable ghost",
        "disable ghost",
        "cat ghost",
        "map dump ghost hits",
    ] {
        rig.ctl(line).fails().says(&["ghost"]);
    }
    assert_eq!(files::list(rig.path("etc")), [""; 0]);
}

#[test]
fn the_root_may_come_from_the_environment() {
    let rig = Rig::start();
    rig.submit("app", guard());
    let mut command = Command::new(paths::program("bpfappctl"));
    command.arg("status").env("BPFAPP_ROOT", rig.path(""));
    Running::start(&mut command).finish().succeeds().says(&["app"]);
}

#[test]
fn status_json_agrees_with_the_kernel() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    let status = rig.run("app", format!("description = 'A guard'\n{}", guard()));
    let digest = format!(
        "sha256:{}",
        hex::encode(Sha256::digest(fs::read(paths::fixture("guard")).unwrap()))
    );
    for (key, value) in [
        ("name", json!("app")),
        ("description", json!("A guard")),
        ("enforced", json!(true)),
        ("message", json!("")),
        ("digest", json!(digest)),
        ("desired_digest", json!(digest)),
    ] {
        assert_eq!(status[key], value, "{key}");
    }
    let program = status.program("guard_xdp");
    assert_eq!(
        [&program["type"], &program["id"]],
        [&json!("xdp"), &json!(wire.attachment().program)]
    );
    let (id, pin) = (rig.map("app", "hits").id(), rig.pin("app", "maps/hits"));
    assert_eq!(
        status.map("hits"),
        &json!({ "name": "hits", "type": "hash", "id": id, "pin": pin })
    );
    assert_eq!(rig.statuses(), [status]);
}

#[test]
fn status_exits_1_only_for_failed_and_degraded() {
    let rig = Rig::start();
    let _wire = Wire::new("eth0");
    assert_eq!(rig.ctl("status --json").succeeds().json(), json!([]));
    rig.run("good", guard());
    rig.submit("patient", App::guard(Xdp, "eth1"));
    rig.ctl("status").succeeds().says(&["good", "ready", "patient", "waiting"]);
    rig.ctl("status good").succeeds().says(&["guard_xdp", "eth0", "hits"]);

    rig.submit("bad", "= broken");
    rig.ctl("status").fails().says(&["bad", "failed"]);
    rig.ctl("status bad --json").fails();
    rig.ctl("status good").succeeds();
    rig.ctl("reload").fails().says(&["bad.toml:1"]);
    rig.submit("good", "= broken");
    rig.ctl("status good").fails().says(&["degraded", "good.toml:1"]);
}

#[test]
fn wait_returns_once_the_application_is_enforced() {
    let rig = Rig::without_daemon();
    rig.save("app", guard());
    let mut waiters = ["wait app", "wait"].map(|line| rig.ctl_in_background(line));
    rig.start_daemon();
    rig.until("app", "waiting");
    rig.ctl("wait app --timeout 0.2").fails().says(&["app", "eth0"]);
    assert!(waiters.iter_mut().all(Running::is_running));

    let wire = Wire::new("eth0");
    for waiter in waiters {
        waiter.finish().succeeds();
    }
    assert!(wire.blocks());
    rig.ctl("wait ghost --timeout 0.2").fails().says(&["ghost"]);
}

#[test]
fn apply_returns_with_the_program_running_and_remove_with_it_gone() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    for (option, directory) in [("", "etc"), ("--runtime", "run")] {
        for tag in [1, 2] {
            rig.write_scratch("app.toml", guard().tag(tag));
            rig.ctl(&format!("apply app.toml {option}")).succeeds();
            assert_eq!(wire.trail(), [tag]);
        }
        let kept = rig.path(&format!("{directory}/bpfapp/control.d"));
        assert!(kept.join("app.toml").exists());

        rig.ctl("remove app").succeeds();
        assert!(wire.is_bare());
        assert_eq!(files::list(kept), [""; 0]);
    }
}

#[test]
fn apply_keeps_a_copy_of_the_object() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    files::copy(paths::fixture("guard"), rig.scratch("project/app.o"));
    rig.write_scratch("project/app.toml", guard().bytecode("app.o"));
    rig.ctl("apply project/app.toml").succeeds();
    fs::remove_dir_all(rig.scratch("project")).unwrap();
    rig.ctl("reload").succeeds();
    assert!(wire.blocks());
}

#[test]
fn apply_accepts_an_application_that_must_wait() {
    let rig = Rig::start();
    rig.write_scratch("app.toml", guard());
    rig.ctl("apply app.toml").succeeds();
    Wire::new("eth0").until_trail(&[1]);
}

fn refused_drop_ins() -> [(String, &'static str); 5] {
    [
        ("= broken".into(), "app.toml:1"),
        (guard().bytecode("absent.o").to_string(), "absent.o"),
        (guard().global("nothing", 1).to_string(), "app.toml:3"),
        (guard().version("guard_broken").to_string(), "invalid mem access"),
        (
            guard()
                .version("guard_v2")
                .link("guard_xdp", "interface = 'lo', mode = 'native'")
                .to_string(),
            "native",
        ),
    ]
}

fn a_refused_apply_leaves_nothing_behind(over_a_running_version: bool) {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    if over_a_running_version {
        rig.write_scratch("app.toml", guard());
        rig.ctl("apply app.toml").succeeds();
    }
    let kept = || fs::read(rig.path("etc/bpfapp/control.d/app.toml")).ok();
    let observe = || (rig.statuses(), kept(), wire.attachments());
    let (before, all_files) = (observe(), files::list(rig.path("")));
    for (text, cause) in refused_drop_ins() {
        rig.write_scratch("app.toml", text);
        rig.ctl("apply app.toml").fails().says(&[cause]);
        assert_eq!(observe(), before, "after {cause}");
        eventually("no file is left", || files::list(rig.path("")) == all_files);
    }
}

cases!(a_refused_apply_leaves_nothing_behind: when_new = false, over_a_running_version = true);

#[test]
fn apply_changes_the_xdp_mode_only_by_force() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", guard().with("mode = 'generic'"));
    rig.write_scratch("app.toml", guard().with("mode = 'native'"));
    rig.ctl("apply app.toml").fails().says(&["--force"]);
    assert_eq!(wire.attachment().mode, "generic");
    rig.ctl("apply app.toml --force").succeeds();
    assert_eq!(wire.attachment().mode, "native");
}

#[test]
fn remove_undoes_only_apply() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", guard());
    let traffic = wire.traffic();
    rig.write_scratch("app.toml", guard().tag(2));
    rig.ctl("apply app.toml").succeeds();
    traffic.flow();
    rig.ctl("remove app").succeeds();
    assert_eq!(wire.trail(), [1]);

    rig.ctl("remove app").fails().says(&["apps.d/app.toml", "disable"]);
    assert!(rig.drop_in("app").exists());
    traffic.saw_only(&[&[1], &[2]]);
}

#[test]
fn disable_and_enable_work_on_a_packaged_file_without_touching_it() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    let packaged = rig.path("usr/lib/bpfapp/apps.d/app.toml");
    let text = format!("enable = false\n{}", guard());
    files::put(&packaged, &text);
    rig.reload();

    for _ in 0..2 {
        rig.ctl("enable app").succeeds();
        assert!(wire.blocks());
        assert_eq!(rig.hits("app", BLOCKED), 1);
        rig.ctl("disable app").succeeds();
        assert!(wire.is_bare());
        rig.status("app").is("disabled");
    }
    assert_eq!(fs::read_to_string(packaged).unwrap(), text);
}

#[test]
fn disable_works_even_when_the_drop_in_is_broken() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", guard());
    rig.submit("app", "= broken").is("degraded");
    rig.ctl("disable app").succeeds();
    assert!(wire.is_bare());
    rig.ctl("enable app").fails().says(&["app.toml:1"]);
}

#[test]
fn check_needs_neither_root_nor_a_daemon() {
    const NOBODY: u32 = 65534;
    let rig = Rig::without_daemon();
    files::copy(paths::program("bpfappctl"), rig.scratch("bpfappctl"));
    files::copy(paths::fixture("guard"), rig.scratch("app.o"));
    let good = guard().bytecode("app.o");
    rig.write_scratch("good.toml", &good);
    rig.write_scratch("program.toml", good.clone().program("gaurd"));
    rig.write_scratch("global.toml", good.global("tag", 256));
    let check = |files: &[&str]| {
        let mut command = Command::new(rig.scratch("bpfappctl"));
        command.arg("--root").arg(rig.path("")).arg("check").args(files);
        Running::start(command.current_dir(rig.scratch("")).uid(NOBODY).gid(NOBODY)).finish()
    };
    check(&["good.toml"]).succeeds();
    check(&["program.toml", "good.toml", "global.toml", "absent.toml"]).fails().says(&[
        "program.toml:4",
        "guard_xdp",
        "global.toml:3",
        "absent.toml",
    ]);
}

#[test]
fn every_example_passes_check() {
    let rig = Rig::without_daemon();
    let examples = paths::work_tree().join("examples");
    let mut drop_ins = files::list(&examples);
    drop_ins.retain(|file| file.ends_with(".toml") && !file.contains(".d/"));
    assert!(!drop_ins.is_empty());
    Running::start(rig.ctl_command("check").args(drop_ins).current_dir(examples))
        .finish()
        .succeeds();
}

#[test]
fn cat_prints_the_merged_file_with_its_sources() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.write("run/bpfapp/apps.d/app.d/local.toml", "globals.tag = 42");
    rig.run("app", guard().tag(41));
    let merged =
        rig.ctl("cat app").succeeds().says(&["etc/bpfapp/apps.d/app.toml", "app.d/local.toml"]);

    rig.delete("app");
    rig.run("copy", merged.stdout);
    assert_eq!(wire.trail(), [42]);
}

#[test]
fn init_prints_a_drop_in_that_runs() {
    let rig = Rig::start();
    files::copy(paths::fixture("guard"), rig.scratch("app.bpf.o"));
    let starter =
        rig.ctl("init app.bpf.o").succeeds().says(&["guard_xdp", "guard_tc", "interface", "tag"]);
    rig.write_scratch("app.toml", starter.stdout);
    rig.ctl("check app.toml").succeeds();
    rig.ctl("apply app.toml").succeeds();
    assert!(rig.ids("app").programs.contains_key("guard_xdp"));
    rig.ctl("init app.toml").fails().says(&["app.toml", "ELF"]);
}

#[test]
fn completions_and_man_pages_cover_the_commands() {
    let rig = Rig::without_daemon();
    for shell in ["bash", "zsh", "fish"] {
        rig.ctl(&format!("completions {shell}")).succeeds().says(&["reload", "runtime"]);
    }
    rig.ctl("man pages").succeeds();
    let page = fs::read_to_string(rig.scratch("pages/bpfappctl.1")).unwrap();
    for command in [
        "status", "reload", "wait", "apply", "remove", "enable", "disable", "check", "cat", "init",
        "map",
    ] {
        assert!(page.contains(command), "{command}");
    }
}
