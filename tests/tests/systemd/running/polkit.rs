//! What users other than root may do. `admin` is in the group `sudo`, and `plain` in none.

use std::{
    fs::File,
    io::Write,
    process::{Command, Stdio},
};

use bpfapp_tests::*;

use crate::machine::*;

const RULES: &str = "/etc/polkit-1/rules.d/10-test.rules";

fn plain(line: impl std::fmt::Display) -> Outcome {
    sh(by("plain", line))
}

/// Grants `plain` the actions for which a JavaScript condition holds, and waits until `line` works.
#[track_caller]
fn grant(condition: &str, line: &str) {
    let rule = format!("if (subject.user == 'plain' && {condition}) return polkit.Result.YES;");
    files::put(RULES, format!("polkit.addRule(function (action, subject) {{ {rule} }});\n"));
    eventually(line, || plain(line).code == Some(0));
}

#[test]
fn anyone_reads_states_and_all_else_needs_a_rule() {
    let mut machine = Machine::take();
    machine.finally(format!("rm {RULES}"));
    let wire = machine.wire("wall");
    save("other", guard("wall").tag(2));
    let before = run("wall", guard("wall"));
    until_on_bus();
    assert_eq!(Status::from(plain("bpfappctl status wall --json").json()), before);
    for (action, calls) in [
        ("manage", &["Reload b false", "Remove s wall", "Enable s wall", "Disable s wall"][..]),
        ("manage", &["Apply 'ssa{sv}' new '' 0", "Confirm s wall", "Rollback s wall"]),
        ("manage", &["UnloadAll", "Settle as 0", "SettleInterface u 1"]),
        ("read", &["Cat s wall", "GetMapEntry sss wall .rodata tag"]),
        ("write-maps", &["SetMapEntry ssss wall hits 1 1", "DeleteMapEntry sss wall hits 1"]),
    ] {
        for call in calls {
            let refusal = plain(format!("busctl call {MANAGER} {call}")).fails();
            refusal.says(&["permission denied", &format!("org.bpfapp.{action}")]);
        }
    }
    plain("bpfappctl map dump wall hits").fails().says(&["org.bpfapp.read"]);
    plain("client.py remove wall").fails().says(&["org.bpfapp.Error.NotAuthorized"]);
    assert_eq!(status("wall"), before);

    let set = |app| format!("bpfappctl map set {app} hits 80 '{{ packets = 5 }}'");
    grant(
        "action.id == 'org.bpfapp.write-maps' && action.lookup('application') == 'wall'",
        &set("wall"),
    );
    assert_eq!(map("wall", "hits").number(80), 5);
    for line in [&set("other"), "bpfappctl map get wall hits 80", "bpfappctl disable wall"] {
        plain(line).fails().says(&["permission denied"]);
    }

    grant("action.id.startsWith('org.bpfapp.')", "bpfappctl disable other");
    plain("bpfappctl map dump wall hits").succeeds().says(&["80: "]);
    files::put("/tmp/wall.toml", guard("wall").tag(3).to_string());
    plain("bpfappctl apply /tmp/wall.toml").succeeds();
    assert_eq!(wire.trail(), [3]);
}

#[test]
fn an_administrator_is_asked_for_a_password_on_a_terminal() {
    let _machine = Machine::take();
    submit("prompted", guard("absent")).is("waiting");
    until_on_bus();
    out("echo admin:sesame | chpasswd");
    for (password, code, state) in [("wrong", 1, "waiting"), ("sesame", 0, "disabled")] {
        let line = by("admin", "bpfappctl disable prompted");
        let mut terminal = Command::new("script")
            .args(["--quiet", "--return", "--command", &line, "/dev/null"])
            .stdin(Stdio::piped())
            .stdout(File::create("/run/terminal").unwrap())
            .spawn()
            .unwrap();
        let mut keyboard = terminal.stdin.take().unwrap();
        eventually("it prompts", || read("/run/terminal").contains("Password:"));
        // The prompt comes just before the terminal's input is flushed.
        std::thread::sleep(std::time::Duration::from_secs(1));
        writeln!(keyboard, "{password}").unwrap();
        eventually("it returns", || terminal.try_wait().unwrap().is_some());
        assert_eq!(terminal.wait().unwrap().code(), Some(code), "{}", read("/run/terminal"));
        status("prompted").is(state);
    }
}

#[test]
fn no_text_of_a_drop_in_reaches_a_user() {
    const SECRET: &str = "hunter2";
    let mut machine = Machine::take();
    let _wire = machine.wire("wall");
    run("wall", guard("wall"));
    until_on_bus();
    // Only root may monitor, and that shows each signal whole, as any subscriber gets it.
    let signals = "--match \"type=signal,sender=org.bpfapp.Manager1\"";
    let _monitor = background(format!("exec busctl monitor {signals} >/run/monitor 2>&1"));
    eventually("the monitor runs", || read("/run/monitor").contains("Monitoring"));

    let spoilt = guard("wall").global("tag", format!("'{SECRET}'"));
    submit("wall", &spoilt).is("degraded").says(&[SECRET]);
    files::put("/tmp/new.toml", spoilt.to_string());
    sh("bpfappctl apply /tmp/new.toml").fails().says(&[SECRET]);
    submit("fresh", &spoilt).is("failed").says(&[SECRET]);
    eventually("both are signalled", || read("/run/monitor").contains("\"failed\""));

    let object = "org.bpfapp.Manager1 /org/bpfapp/Manager1/application/wall";
    let views = [
        "bpfappctl status".into(),
        "bpfappctl status wall --json".into(),
        format!("busctl get-property {object} org.bpfapp.Application1 Message"),
        format!("busctl call {object} org.freedesktop.DBus.Properties GetAll s org.bpfapp.Application1"),
        "busctl call org.bpfapp.Manager1 /org/bpfapp/Manager1 org.freedesktop.DBus.ObjectManager GetManagedObjects".into(),
    ];
    for view in views {
        sh(&view).says(&[SECRET]);
        let seen = plain(&view).says(&["only an administrator"]).to_string();
        assert!(!seen.contains(SECRET), "{seen}");
    }
    let signalled = read("/run/monitor");
    assert!(signalled.contains("\"degraded\"") && !signalled.contains(SECRET), "{signalled}");

    files::put("/tmp/kept.toml", format!("{}# {SECRET}\n", guard("wall")));
    out("bpfappctl apply /tmp/kept.toml");
    let search = format!("grep -rsl {SECRET} /etc/bpfapp/control.d /run/bpfapp /var/lib/bpfapp");
    assert_ne!(sh(&search).stdout, "");
    assert_eq!(plain(&search).stdout, "");
}
