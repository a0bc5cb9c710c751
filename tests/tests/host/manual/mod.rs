//! Every example in README.md and docs/ is run or checked here.
//!
//! | a block of | is |
//! | --- | --- |
//! | `console` | run, and its output compared; `...` stands for any text in a line |
//! | `c`, `diff`, `text` | saved or applied for the page's other blocks, if its first line names a file |
//! | `sh` | parsed by bash, and each command of ours by its own parser; none is run |
//! | `toml` | read as a drop-in against an object and by the schema, or as `daemon.toml` |
//! | `yaml` | checked against the CRDs, or against the examples that other tests apply |
//! | `ini`, `js`, `nix` | given to systemd, to polkit's interpreter, to Nix |

mod commands;
mod drop_ins;
mod foreign;
mod links;
mod manifests;
mod page;
mod schema;
mod sessions;

use std::process::Command;

use bpfapp_tests::{Rig, Running};
use page::{Block, Page};

type Verdict = Result<(), String>;

#[test]
fn every_block_is_checked_and_passes() {
    let rig = Rig::without_daemon();
    let mut faults = Vec::new();
    for page in Page::all() {
        for block in &page.blocks {
            faults
                .extend(check(&rig, &page, block).err().map(|cause| page.fault(block.line, cause)));
        }
    }
    assert_none(&faults);
}

#[test]
fn a_wrong_or_unchecked_block_fails_at_its_line() {
    let rig = Rig::without_daemon();
    for (language, text, cause) in [
        ("ruby", "exit", "nothing checks"),
        ("", "bpfappctl status", "nothing checks"),
        ("text", "192.0.2.1", "nothing checks"),
        ("c", "// unused.c", "nothing checks"),
        ("console", "# bpfappctl status", "no session"),
        ("sh", "bpfappctl aply firewall.toml", "aply"),
        ("sh", "true && sudo bpfappctl map set firewall blocked > log", "<KEY>"),
        ("sh", "bpfapctl status", "nothing checks"),
        ("sh", "scripts/tests", "scripts/tests"),
        ("sh", "if true", "syntax error"),
        ("sh", "busctl call org.bpfapp.Manager1 /org/bpfapp/Manager1 org.bpfapp.Manager1 Ls", "Ls"),
        ("toml", "bytecode = 'firewall.bpf.o'\n[programs.count_xdp]", "no program"),
        ("toml", "[maps.blocked]\nentries = [{ key = 'everyone', value = 1 }]", "everyone"),
        ("toml", "audit_interval = 'often'", "seconds"),
        ("sh", "bpfapp-sync manifests --images a | kubectl apply -f -", "--images"),
        ("yaml", "spec: {byteCode: {file: /a.o}}", "CRDs"),
        ("yaml", "a: [", "ParserError"),
        ("ini", "[Unit]\nBindTogether=a.service", "BindTogether"),
        ("ini", "[Service]\nExecStartPre=+bpfappctl settle --unit %n", "<APP>"),
        ("js", "polkit.addRul(function () {});", "TypeError"),
        ("js", "polkit.addRule(function (it) { return it.id == 'org.bpfapp.write'; });", "action"),
        ("nix", "{ config, ... }: inputs.bpfapp", "inputs"),
    ] {
        let page = Page::parse("docs/a.md", &format!("# A\n\n```{language}\n{text}\n```\n"));
        let block = &page.blocks[0];
        let fault = page.fault(block.line, check(&rig, &page, block).expect_err(text));
        assert!(fault.starts_with("docs/a.md:3: ") && fault.contains(cause), "{text}: {fault}");
    }
}

fn check(rig: &Rig, page: &Page, block: &Block) -> Verdict {
    let is_session = sessions::PAGES.contains(&&*page.name);
    match &*block.language {
        "console" if is_session => Ok(()),
        "console" => Err("no session runs this page: add one to manual/sessions.rs".into()),
        "c" | "diff" | "toml" if is_session && page.uses(block) => Ok(()),
        "text" if page.uses(block) => Ok(()),
        "text" if is_output_of_steps_run_elsewhere(page, block) => Ok(()),
        "sh" => commands::check_script(rig, &block.text),
        "toml" => drop_ins::check(rig, page, block),
        "yaml" => manifests::check(rig, &block.text),
        "ini" => foreign::check_unit(rig, &block.text),
        "js" => foreign::check_polkit_rule(&block.text),
        "nix" => foreign::check_nix(&block.text),
        language => Err(format!("nothing checks this {language:?} block: see manual/mod.rs")),
    }
}

/// The `node` tests run that page's steps on a kubelet, and read the numbers in what they print.
fn is_output_of_steps_run_elsewhere(page: &Page, block: &Block) -> bool {
    page.name == "docs/kubernetes-node.md" && block.text.contains("cpu0: {")
}

/// The command succeeds, and warns of nothing.
fn is_content(command: &mut Command) -> Verdict {
    let outcome = Running::start(command).finish();
    if outcome.code == Some(0) && outcome.stderr.is_empty() {
        Ok(())
    } else {
        Err(outcome.to_string())
    }
}

#[track_caller]
fn assert_none(faults: &[String]) {
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}
