//! Prometheus metrics. Everything is read when it is asked for, so nothing runs between scrapes.

mod http;
mod maps;
mod page;

use std::fs;

use bpfapp_api::{
    metric::MetricKind::{Counter, Gauge},
    status::{LinkState, State, Status},
};
pub use http::{Listener, serve};
use nix::{
    sys::resource::{UsageWho, getrusage},
    unistd::{SysconfVar, sysconf},
};
use page::{Page, labels};

use crate::context::Context;

const STATES: [State; 5] =
    [State::Ready, State::Waiting, State::Degraded, State::Failed, State::Disabled];
const LINK_STATES: [LinkState; 4] =
    [LinkState::Attached, LinkState::Waiting, LinkState::Failed, LinkState::Skipped];

fn render(context: &Context) -> String {
    let (mut page, entries) = (Page::default(), context.board.all());
    add_process(&mut page);
    page.add(
        "bpfapp_applications",
        Gauge,
        "Applications that are known.",
        "",
        entries.len() as f64,
    );
    for entry in &entries {
        add_status(&mut page, &context.observe(entry));
        let version = entry.version();
        version.inspect(|version| maps::add(&mut page, version, context));
    }
    for (application, map, counts) in context.records.counts() {
        let outcomes =
            [("logged", counts.logged), ("dropped", counts.dropped), ("lost", counts.lost)];
        for (outcome, count) in outcomes {
            let labels =
                labels([("application", &*application), ("map", &map), ("outcome", outcome)]);
            let help = "Records of a logged buffer, by what became of them.";
            page.add("bpfapp_log_records_total", Counter, help, &labels, count as f64);
        }
    }
    page.finish()
}

fn add_process(page: &mut Page) {
    let version = labels([("version", env!("CARGO_PKG_VERSION"))]);
    page.add("bpfapp_build_info", Gauge, "The version of the daemon.", &version, 1.0);
    if let Ok(usage) = getrusage(UsageWho::RUSAGE_SELF) {
        let time = usage.user_time() + usage.system_time();
        let seconds = time.tv_sec() as f64 + time.tv_usec() as f64 / 1e6;
        page.add("process_cpu_seconds_total", Counter, "Processor time used.", "", seconds);
    }
    let resident = || {
        let pages: f64 =
            fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse().ok()?;
        Some(pages * sysconf(SysconfVar::PAGE_SIZE).ok()?? as f64)
    };
    if let Some(bytes) = resident() {
        page.add("process_resident_memory_bytes", Gauge, "Resident memory.", "", bytes);
    }
    if let Ok(descriptors) = fs::read_dir("/proc/self/fd") {
        page.add("process_open_fds", Gauge, "Open descriptors.", "", descriptors.count() as f64);
    }
}

fn add_status(page: &mut Page, status: &Status) {
    let application = ("application", &*status.name);
    for state in STATES {
        let labels = labels([application, ("state", &state.to_string())]);
        let help = "1 for the state that the application is in.";
        page.add("bpfapp_application_state", Gauge, help, &labels, (status.state == state).into());
    }
    let help = "1 if some version runs with all its required links.";
    let enforced = status.enforced.into();
    page.add("bpfapp_application_enforced", Gauge, help, &labels([application]), enforced);
    for state in LINK_STATES {
        let count = status.links().filter(|link| link.state == state).count() as f64;
        let labels = labels([application, ("state", &state.to_string())]);
        page.add("bpfapp_application_links", Gauge, "Links, by state.", &labels, count);
    }
}
