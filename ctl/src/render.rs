//! Statuses as text for people.

use bpfapp_api::findings::Plan;
use bpfapp_api::status::{LinkState, LinkStatus, ProgramStatus, Status};

use crate::output::one_line;

/// How many names a table's cell lists.
const MOST_IN_CELL: usize = 3;

/// The width of a label in the detailed view.
const LABEL: usize = 10;

pub fn table(statuses: &[Status]) -> String {
    if statuses.is_empty() {
        return "No applications.\n".into();
    }
    let row = |status: &Status| {
        let attached = status.links().filter(|link| link.state == LinkState::Attached);
        [
            one_line(&status.name),
            status.state.to_string(),
            if status.enforced { "yes" } else { "no" }.into(),
            cell(status.programs.iter().map(|program| &program.kind)),
            cell(attached.map(|link| &link.target)),
        ]
    };
    let header = ["NAME", "STATE", "ENFORCED", "TYPES", "ATTACHED TO"].map(String::from);
    let rows: Vec<_> = std::iter::once(header).chain(statuses.iter().map(row)).collect();
    align(&rows).map(|line| line + "\n").collect()
}

/// What the applications in a table have to say, to go below it.
pub fn messages(statuses: &[Status]) -> String {
    let telling = statuses.iter().filter(|status| !status.message.is_empty());
    telling.map(|status| format!("\n{}\n", summary(status))).collect()
}

/// The name and the state, then the reason for the state on further lines.
pub fn summary(status: &Status) -> String {
    let mut reasons: Vec<_> = status.message.lines().map(String::from).collect();
    if reasons.is_empty() {
        let missing = status
            .links()
            .filter(|link| matches!(link.state, LinkState::Waiting | LinkState::Failed));
        reasons.extend(missing.flat_map(link_lines));
    }
    let reasons: String = reasons.iter().map(|line| format!("\n  {line}")).collect();
    format!("{}: {}{reasons}", one_line(&status.name), status.state)
}

pub fn detail(status: &Status) -> String {
    let mut text = one_line(&status.name);
    if !status.description.is_empty() {
        text += &format!(" - {}", one_line(&status.description));
    }
    text.push('\n');
    let mut section = |label: &str, lines: Vec<String>| {
        for (index, line) in lines.iter().enumerate() {
            let label = if index == 0 { format!("{label}:") } else { String::new() };
            text += format!("{label:>LABEL$} {line}").trim_end();
            text.push('\n');
        }
    };
    let if_set = |text: &str| text.lines().map(String::from).collect();

    let enforced = if status.enforced { "enforced" } else { "not enforced" };
    section("State", vec![format!("{} ({enforced})", status.state)]);
    section("Message", if_set(&status.message));
    section("Files", status.files.iter().map(one_line).collect());
    section("Hides", status.hidden.iter().map(one_line).collect());
    section("Image", if_set(&status.image));
    section("Running", if_set(&status.digest));
    if status.desired_digest != status.digest {
        section("Desired", if_set(&status.desired_digest));
    }
    for program in &status.programs {
        section("Program", program_lines(program));
    }
    let maps = status.maps.iter().map(|map| {
        [one_line(&map.name), one_line(&map.kind), format!("id {}", map.id), one_line(&map.pin)]
    });
    section("Maps", align(&maps.collect::<Vec<_>>()).collect());
    text
}

fn program_lines(program: &ProgramStatus) -> Vec<String> {
    let id = match program.id {
        0 => "not loaded".into(),
        id => format!("id {id}"),
    };
    let mut lines = vec![one_line(format_args!("{} ({}, {id})", program.name, program.kind))];
    if program.links.is_empty() {
        lines.push("  no links".into());
    }
    let mut chain_above = [].as_slice();
    for link in &program.links {
        lines.extend(link_lines(link).iter().map(|line| format!("  {line}")));
        if link.chain.len() > 1 && link.chain == chain_above {
            lines.push("    the same chain".into());
        } else if link.chain.len() > 1 {
            lines.extend(chain_lines(link).iter().map(|line| format!("    {line}")));
        }
        chain_above = &link.chain;
    }
    lines
}

fn link_lines(link: &LinkStatus) -> Vec<String> {
    let mut notes: Vec<_> =
        [&link.hook, &link.mode].into_iter().filter(|note| !note.is_empty()).cloned().collect();
    if let [alone] = link.chain.as_slice() {
        notes.push(format!("priority {}", alone.priority));
    }
    match link.restored {
        0 => {}
        1 => notes.push("restored once".into()),
        times => notes.push(format!("restored {times} times")),
    }
    let notes = if notes.is_empty() { String::new() } else { format!(" ({})", notes.join(", ")) };
    let heading = one_line(format_args!("{}: {}{notes}", link.target, link.state));
    std::iter::once(heading).chain(link.message.lines().map(|line| format!("  {line}"))).collect()
}

fn chain_lines(link: &LinkStatus) -> Vec<String> {
    let rows = link.chain.iter().zip(1..).map(|(member, position)| {
        [
            format!("{position}."),
            one_line(format_args!("{}/{}", member.application, member.program)),
            format!("priority {}", member.priority),
            if member.inlined { "inlined" } else { "called" }.into(),
        ]
    });
    align(&rows.collect::<Vec<_>>()).collect()
}

/// The first few distinct names.
fn cell<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let mut seen = std::collections::HashSet::new();
    let mut distinct = names.filter(|name| seen.insert(*name));
    let shown: Vec<_> = distinct.by_ref().take(MOST_IN_CELL).map(one_line).collect();
    match distinct.count() {
        0 if shown.is_empty() => "-".into(),
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

pub fn align<const N: usize>(rows: &[[String; N]]) -> impl Iterator<Item = String> {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    rows.iter().map(move |row| {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(widths) {
            line += cell;
            line += &" ".repeat(width + 2 - cell.chars().count());
        }
        line.trim_end().to_owned()
    })
}

pub fn describe_plan(plan: &Plan) -> String {
    let mut rows = Vec::new();
    for (kind, steps) in
        [("program", &plan.programs), ("map", &plan.maps), ("global", &plan.globals)]
    {
        rows.extend(
            steps.iter().map(|step| [&*step.action, kind, &step.name, &step.note].map(one_line)),
        );
    }
    let head = format!("{}: {}  {}", plan.name, plan.action, plan.message);
    align(&rows).fold(format!("{}\n", head.trim_end()), |text, row| text + "  " + &row + "\n")
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn firewall() -> Status {
        let chain = json!([
            {"application": "firewall", "program": "filter", "priority": 50, "inlined": true},
            {"application": "lb", "program": "balance", "priority": 1000},
        ]);
        let link = |target| json!({"target": target, "state": "attached", "hook": "xdp", "mode": "native", "chain": chain});
        let status = json!({
            "name": "firewall", "description": "Drop\n\u{1b}[2J", "state": "degraded", "enforced": true,
            "message": "firewall.toml:9: no program \"x\"\n  it has: filter (xdp)",
            "files": ["/etc/firewall.toml", "/etc/firewall.d/a.toml"], "hidden": ["/usr/firewall.toml"],
            "digest": "sha256:aa", "desired_digest": "sha256:bb",
            "programs": [
                {"name": "filter", "type": "xdp", "id": 41, "links": [
                    link("eth0"), link("eth1"),
                    {"target": "wg*", "state": "skipped", "message": "no interface matches"},
                ]},
                {"name": "trace", "type": "kprobe", "id": 42, "links": [
                    {"target": "a", "state": "attached", "restored": 2}, {"target": "b", "state": "attached"},
                ]},
                {"name": "spare", "type": "xdp"},
            ],
            "maps": [
                {"name": "blocked", "type": "lpm_trie", "id": 7, "pin": "/maps/blocked"},
                {"name": ".bss", "type": "array", "id": 10, "pin": "/maps/%2ebss"},
            ],
        });
        from_value(status).unwrap()
    }

    #[test]
    fn the_table_has_a_line_for_each_application() {
        let statuses =
            [firewall(), from_value(json!({"name": "lb", "state": "disabled"})).unwrap()];
        let expected = r#"NAME      STATE     ENFORCED  TYPES        ATTACHED TO
firewall  degraded  yes       xdp, kprobe  eth0, eth1, a and 1 more
lb        disabled  no        -            -

firewall: degraded
  firewall.toml:9: no program "x"
    it has: filter (xdp)
"#;
        assert_eq!(table(&statuses) + &messages(&statuses), expected);
    }

    #[test]
    fn the_detail_shows_each_chain_in_order() {
        let expected = r#"firewall - Drop\n\u001b[2J
    State: degraded (enforced)
  Message: firewall.toml:9: no program "x"
             it has: filter (xdp)
    Files: /etc/firewall.toml
           /etc/firewall.d/a.toml
    Hides: /usr/firewall.toml
  Running: sha256:aa
  Desired: sha256:bb
  Program: filter (xdp, id 41)
             eth0: attached (xdp, native)
               1.  firewall/filter  priority 50    inlined
               2.  lb/balance       priority 1000  called
             eth1: attached (xdp, native)
               the same chain
             wg*: skipped
               no interface matches
  Program: trace (kprobe, id 42)
             a: attached (restored 2 times)
             b: attached
  Program: spare (xdp, not loaded)
             no links
     Maps: blocked  lpm_trie  id 7   /maps/blocked
           .bss     array     id 10  /maps/%2ebss
"#;
        assert_eq!(detail(&firewall()), expected);
    }

    #[test]
    fn a_summary_with_no_message_gives_the_missing_links() {
        let status = json!({"name": "a", "state": "waiting", "programs": [{"links": [
            {"target": "lo", "state": "attached"}, {"target": "eth9", "state": "waiting"},
        ]}]});
        assert_eq!(summary(&from_value(status).unwrap()), "a: waiting\n  eth9: waiting");
    }
}
