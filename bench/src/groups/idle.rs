//! What the daemon costs while nothing happens.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;

use super::scale::one_for_each;
use crate::{
    daemon::Daemon,
    process,
    sandbox::{self, Interfaces},
    table::Table,
};

/// Two audits' worth.
const WINDOW: Duration = Duration::from_secs(20);

pub fn run(daemon: &Daemon) -> Result<Table> {
    let mut table = Table::new(
        "Idle",
        "One reading, after the worker has exited. A wake-up is a burst of activity, in any thread, \
         within 20 s; the audit, every 10 s, accounts for two.",
    );
    for (count, label) in [(1, "1 application"), (100, "100 applications")] {
        let _interfaces = Interfaces::at_least(count)?;
        daemon.bring_up(&one_for_each(&sandbox::read_object("counter_tc")?, count)?)?;
        daemon.wait_for_worker_exit()?;
        // Lets the last of the work die down.
        thread::sleep(Duration::from_secs(2));
        let (wake_ups, busy) = watch(daemon.pid())?;
        let memory = |name| process::megabytes(daemon.pid(), name);
        table.state(&format!("{label}: resident"), "MB", memory("VmRSS")?, Some(12.0));
        table.state(&format!("{label}: anonymous"), "MB", memory("RssAnon")?, Some(4.0));
        table.state(&format!("{label}: wake-ups"), "", wake_ups.into(), Some(2.0));
        table.state(&format!("{label}: processor time"), "ms", busy.as_secs_f64() * 1e3, None);
    }
    Ok(table)
}

/// Counts the bursts in which the process ran, and adds up their time.
fn watch(pid: u32) -> Result<(u32, Duration)> {
    let (mut bursts, mut busy, mut was_active) = (0, Duration::ZERO, false);
    let mut last = process::processor_time(pid)?;
    let start = Instant::now();
    while start.elapsed() < WINDOW {
        thread::sleep(Duration::from_millis(20));
        let now = process::processor_time(pid)?;
        let active = now != last;
        bursts += u32::from(active && !was_active);
        busy += Duration::from_nanos(now.saturating_sub(last));
        (last, was_active) = (now, active);
    }
    Ok((bursts, busy))
}
