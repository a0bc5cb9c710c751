//! `console` blocks, typed into a shell in order, against a real daemon.

use std::{env, process::Command};

use bpfapp_tests::{Rig, Running, files, ip, paths};

use super::{Block, Page};

const TUTORIAL: &str = "docs/tutorial.md";
const CLIENT: &str = "docs/cli.md";
pub const PAGES: &[&str] = &[TUTORIAL, CLIENT];

#[test]
fn the_tutorial_goes_as_it_is_written() {
    let rig = Rig::start();
    follow(&rig, &Page::read(TUTORIAL));
    assert_eq!(rig.names(), [""; 0], "it leaves nothing behind");
}

#[test]
fn the_client_prints_what_its_page_shows() {
    let rig = Rig::start();
    ip("link add eth0 index 2 type veth peer name eth1 index 3");
    let firewall = |program| {
        format!(
            "bytecode = {:?}\n\n[programs.{program}]\nlinks = [{{ interface = 'eth*', priority = 50 }}]",
            paths::example("firewall")
        )
    };
    let counter = |interface| {
        format!(
            "description = 'Count traffic'\nbytecode = {:?}\nprograms.count_xdp.links.interface = '{interface}'",
            paths::example("counter")
        )
    };
    rig.run("firewall", firewall("firewall"));
    rig.run("counter", counter("eth0"));
    rig.submit("uplink", counter("wan0")).is("waiting");
    rig.submit("firewall", firewall("firewal")).is("degraded");
    follow(&rig, &Page::read(CLIENT));
}

#[test]
fn dots_stand_for_a_part_of_one_line() {
    assert!(is_like("id ..., a...\nb\n", "id 41, a\nb\n"));
    for actual in
        ["id 41, a\n", "id 41, a\nb\nc\n", "id 41\n, a\nb\n", "pid 41, a\nb\n", "id 4, a\nbc\n"]
    {
        assert!(!is_like("id ..., a...\nb\n", actual), "{actual}");
    }
}

fn follow(rig: &Rig, page: &Page) {
    for block in &page.blocks {
        match (&*block.language, block.file_name()) {
            ("console", _) => type_in(rig, page, block),
            ("diff", Some(_)) => {
                files::put(rig.path("block.diff"), &block.text);
                let mut patch = Command::new("patch");
                patch.args(["--batch", "--fuzz=0", "--input"]).arg(rig.path("block.diff"));
                Running::start(patch.current_dir(rig.scratch(""))).finish().succeeds();
            }
            (_, Some(name)) => rig.write_scratch(name, &block.text),
            (_, None) => {}
        }
    }
}

fn type_in(rig: &Rig, page: &Page, block: &Block) {
    let programs = paths::program("bpfappctl").with_file_name("");
    let search_path = format!("{}:{}", programs.display(), env::var("PATH").unwrap());
    let text = format!("\n{}", block.text.trim_end());
    assert!(text.starts_with("\n# "), "{}", page.fault(block.line, "it starts with no prompt"));
    for step in text.split("\n# ").skip(1) {
        let (line, expected) = step.split_once('\n').unwrap_or((step, ""));
        let mut shell = Command::new("bash");
        shell.args(["-c", &format!("exec 2>&1; {line}")]).current_dir(rig.scratch(""));
        shell.env("PATH", &search_path).env("BPFAPP_ROOT", rig.path("")).env("LC_ALL", "C");
        let outcome = Running::start(&mut shell).finish();
        let actual = outcome.stdout.replace(rig.path("").to_str().unwrap(), "/");
        // A command that is meant to fail shows its complaint.
        let is_as_shown =
            is_like(expected, &actual) && (outcome.code == Some(0) || !expected.is_empty());
        assert!(
            is_as_shown,
            "{}",
            page.fault(block.line, format!("`{line}` ended with {:?}:\n{actual}", outcome.code))
        );
    }
}

fn is_like(expected: &str, actual: &str) -> bool {
    let pattern = regex_lite::escape(expected.trim_end()).replace(r"\.\.\.", ".*");
    regex_lite::Regex::new(&format!("^{pattern}$")).unwrap().is_match(actual.trim_end())
}
