//! Being in time for the units and containers that start.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use bpfapp_api::Name;

use super::targets::Wanted;
use crate::systemd::Units;

/// A runtime makes a container's cgroup first. Neither its first process nor the change of that
/// one's root sends an event, so a new container is looked into again, ever more rarely.
const FIRST_LOOK: Duration = Duration::from_millis(20);
const CONTAINER_START: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Starts {
    /// Whether each unit has the line that waits for the application, as systemd last said.
    units: HashMap<String, bool>,
    /// When each container was first seen, by its cgroup's id.
    containers: HashMap<u64, Instant>,
    pub due: Option<Instant>,
}

impl Starts {
    /// Fills in which units wait for the application, and plans the next look into containers.
    pub fn update(&mut self, name: &Name, systemd: &Units, wanted: &mut Wanted) {
        let before = std::mem::take(&mut self.units);
        for unit in wanted.attachments.iter_mut().filter_map(|link| link.unit.as_mut()) {
            let ask = || match systemd.property(&unit.name, "ExecStartPre") {
                Ok(commands) => commands.lines().any(|line| settles(line, &unit.name, name)),
                // systemd does not answer while it executes itself anew.
                Err(_) => before.get(&unit.name) == Some(&true),
            };
            unit.waits = *self.units.entry(unit.name.clone()).or_insert_with(ask);
        }

        let now = Instant::now();
        let seen = |id: &u64| (*id, self.containers.get(id).copied().unwrap_or(now));
        self.containers = wanted.containers.iter().map(seen).collect();
        let youngest = self.containers.values().map(|since| now - *since).min();
        self.due =
            youngest.filter(|age| *age < CONTAINER_START).map(|age| now + FIRST_LOOK.max(age / 2));
    }
}

/// What to tell of a link to a unit that is not running.
pub fn stopped_message(unit: &str, waits: bool, name: &Name) -> String {
    let stopped = format!("{unit} is not running");
    if waits {
        format!("{stopped}, and will have the program before it starts")
    } else if unit.ends_with(".service") || unit.ends_with(".socket") {
        let line = format!("ExecStartPre=+bpfappctl settle --unit %n {name}");
        format!(
            "{stopped}\n  to have the program in place before it starts, add to the unit: {line}"
        )
    } else {
        stopped
    }
}

/// Whether a command, as `systemctl show` prints it, holds `unit` back until `name` is on it.
fn settles(command: &str, unit: &str, name: &str) -> bool {
    let field = |key| command.split(" ; ").find_map(|field| field.strip_prefix(key));
    let words = field("argv[]=").unwrap_or_default().replace("--unit=", "--unit ");
    let mut words: Vec<_> = words.split_whitespace().collect();
    let names_unit = |pair: &[&str]| pair == ["--unit", unit] || pair == ["--unit", "%n"];
    let Some(at) = words.windows(2).position(names_unit) else { return false };
    words.drain(at..at + 2);
    field("ignore_errors=") == Some("no")
        && matches!(&words[..], [program, "settle", names @ ..] if program.ends_with("bpfappctl") && names.contains(&name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_that_holds_the_unit_for_this_application_counts() {
        for (arguments, ignores_errors, expected) in [
            ("bpfappctl settle --unit web.service filter", "no", true),
            ("/usr/bin/bpfappctl settle other filter --unit=%n", "no", true),
            ("bpfappctl settle --unit web.service filter", "yes", false),
            ("bpfappctl settle --unit web.service filter2", "no", false),
            ("bpfappctl settle --unit db.service filter", "no", false),
            ("echo settle --unit web.service filter", "no", false),
        ] {
            let shown = format!(
                "{{ path=x ; argv[]={arguments} ; ignore_errors={ignores_errors} ; pid=0 }}"
            );
            assert_eq!(settles(&shown, "web.service", "filter"), expected, "{shown}");
        }
    }
}
