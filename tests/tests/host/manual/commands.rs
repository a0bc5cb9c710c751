//! Command lines, which are parsed and never carried out.

use std::{fs, process::Command};

use bpfapp_tests::{Rig, Running, paths};

use super::{Page, Verdict, assert_none, is_content};

/// Other people's programs, whose lines are checked only as shell syntax.
const OTHERS: &[&str] =
    &["apt", "bpfman", "bpftool", "cargo", "journalctl", "kubectl", "make", "skopeo", "true"];

#[test]
fn every_command_and_option_in_the_text_exists() {
    let rig = Rig::without_daemon();
    let mut faults = Vec::new();
    for page in Page::all() {
        for (line, span) in &page.spans {
            let Some(arguments) = span.strip_prefix("bpfappctl ") else { continue };
            let words = arguments.split([' ', '[', ']']);
            let depth = if matches!(words.clone().next(), Some("map" | "image")) { 2 } else { 1 };
            let command = Vec::from_iter(words.clone().take(depth)).join(" ");
            let help = rig.ctl(&format!("help {command}"));
            let is_known = |option| help.stdout.split_whitespace().any(|word| word == option);
            if help.code != Some(0) || !words.filter(|it| it.starts_with("--")).all(is_known) {
                faults.push(page.fault(*line, format!("there is no `{span}`")));
            }
        }
    }
    assert_none(&faults);
}

#[test]
fn the_page_on_the_client_has_every_command() {
    let help = Rig::without_daemon().ctl("--help").succeeds().stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands = Vec::from_iter(listed.map_while(|line| line.split_whitespace().next()));
    assert!(commands.contains(&"status"), "{help}");
    let page = Page::read("docs/cli.md");
    let documented =
        Vec::from_iter(page.spans.iter().filter_map(|(_, span)| span.split(' ').next()));
    for command in commands.iter().filter(|command| **command != "help") {
        assert!(documented.contains(command), "docs/cli.md lacks {command}");
    }
}

pub fn check_script(rig: &Rig, script: &str) -> Verdict {
    is_content(Command::new("bash").args(["-n", "-c", script]))?;
    script.replace("\\\n", " ").lines().try_for_each(|line| check_line(rig, line))
}

pub fn check_line(rig: &Rig, line: &str) -> Verdict {
    let words = shlex::split(line).ok_or_else(|| format!("cannot split {line:?} into words"))?;
    let words = Vec::from_iter(words.iter().map(String::as_str));
    words.split(|word| matches!(*word, "|" | "&&" | "||")).try_for_each(|command| {
        let redirection = command.iter().position(|word| word.starts_with(['<', '>']));
        check_command(rig, &command[..redirection.unwrap_or(command.len())])
    })
}

fn check_command(rig: &Rig, words: &[&str]) -> Verdict {
    match words {
        [] => Ok(()),
        ["sudo", command @ ..] | ["ssh", _, command @ ..] => check_command(rig, command),
        [variable, command @ ..] if variable.contains('=') => check_command(rig, command),
        ["bpfappctl", arguments @ ..] => check_client(rig, arguments),
        ["bpfapp-sync" | "target/release/bpfapp-sync", arguments @ ..] => {
            check_sync(rig, arguments)
        }
        ["busctl", _, names @ ..] => check_bus_names(names),
        [program, ..] if program.contains('/') => {
            let is_there = paths::work_tree().join(program).is_file();
            is_there.then_some(()).ok_or_else(|| format!("there is no {program}"))
        }
        [program, ..] if OTHERS.contains(program) => Ok(()),
        [program, ..] => Err(format!("nothing checks {program}: see manual/commands.rs")),
    }
}

/// With a relative root and no working directory, the client stops right after it has parsed.
fn check_client(rig: &Rig, arguments: &[&str]) -> Verdict {
    let mut command = Command::new("sh");
    command.args(["-c", "mkdir gone && cd gone && rmdir ../gone && exec \"$@\"", "sh"]);
    command.arg(paths::program("bpfappctl")).args(arguments);
    command.env("BPFAPP_ROOT", "relative").current_dir(rig.scratch(""));
    let outcome = Running::start(&mut command).finish();
    if outcome.stderr.contains("cannot resolve --root") { Ok(()) } else { Err(outcome.stderr) }
}

/// It is told of no cluster, so a role stops right after it has parsed.
fn check_sync(rig: &Rig, arguments: &[&str]) -> Verdict {
    const WRONG_USAGE: Option<i32> = Some(2);
    let mut command = Command::new(paths::program("bpfapp-sync"));
    command.args(arguments).env_clear().env("BPFAPP_ROOT", rig.path(""));
    let outcome = Running::start(command.env("KUBECONFIG", rig.scratch("absent"))).finish();
    if outcome.code == WRONG_USAGE { Err(outcome.stderr) } else { Ok(()) }
}

fn check_bus_names(names: &[&str]) -> Verdict {
    use bpfapp_api::bus::{APPLICATIONS_PATH, MANAGER_PATH, SERVICE};
    let reference = paths::work_tree().join("docs/org.bpfapp.Manager1.xml");
    let reference = fs::read_to_string(reference).unwrap();
    let is_known = |(position, name): (usize, &&str)| match position {
        0 => *name == SERVICE,
        1 => *name == MANAGER_PATH || name.starts_with(APPLICATIONS_PATH),
        _ => reference.contains(&format!("name=\"{name}\"")),
    };
    let unknown = names.iter().take(4).enumerate().find(|it| !is_known(*it));
    unknown.map_or(Ok(()), |(_, name)| Err(format!("the daemon has no {name} on the bus")))
}
