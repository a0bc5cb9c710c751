//! Blocks in other programs' languages, given to those programs.

use std::{fs, process::Command};

use bpfapp_tests::{Rig, files, paths};

use super::{Verdict, commands, is_content};

/// The block is an override of a service, which stands beside our own units.
pub fn check_unit(rig: &Rig, text: &str) -> Verdict {
    let client = paths::program("bpfappctl");
    let programs = format!("{}/", client.parent().unwrap().display());
    let units = paths::work_tree().join("dist/systemd");
    for unit in files::list(&units) {
        let text = fs::read_to_string(units.join(&unit)).unwrap();
        rig.write_scratch(&format!("units/{unit}"), text.replace("/usr/bin/", &programs));
    }
    let mut snippet = String::new();
    for line in text.lines() {
        snippet += &match line.split_once("bpfappctl ") {
            Some((key, arguments)) if key.starts_with("Exec") => {
                commands::check_line(rig, &format!("bpfappctl {arguments}"))?;
                format!("{}{programs}bpfappctl {arguments}\n", key.split('/').next().unwrap())
            }
            _ => format!("{line}\n"),
        };
    }
    rig.write_scratch("units/example.service", "[Service]\nExecStart=/bin/true\n");
    rig.write_scratch("units/example.service.d/block.conf", snippet);
    let mut verify = Command::new("systemd-analyze");
    verify.args(["verify", "--man=no", "--recursive-errors=no", "example.service"]);
    is_content(verify.env("SYSTEMD_UNIT_PATH", format!("{}:", rig.scratch("units").display())))
}

/// Duktape is what polkit runs its rules in. The rule must decide on one of our actions.
pub fn check_polkit_rule(text: &str) -> Verdict {
    let policy = paths::work_tree().join("dist/polkit/org.bpfapp.policy");
    let policy = fs::read_to_string(policy).unwrap();
    let actions = policy.split("<action id=\"").skip(1).filter_map(|it| it.split('"').next());
    let script = format!(
        "var polkit = {{ Result: {{ YES: 'yes' }}, addRule: function (rule) {{
            var decides = function (id) {{
                var details = {{ application: 'firewall', map: 'blocked' }};
                return rule({{ id: id, lookup: function (key) {{ return details[key]; }} }}, {{ user: 'banner' }});
            }};
            if (!{:?}.some(decides)) throw new Error('it allows banner no action on firewall');
        }} }};\n{text}",
        Vec::from_iter(actions)
    );
    is_content(Command::new("duk").args(["-e", &script]))
}

/// This also finds undefined variables.
pub fn check_nix(text: &str) -> Verdict {
    is_content(
        Command::new("nix-instantiate").args(["--store", "dummy://", "--parse", "--expr", text]),
    )
}
