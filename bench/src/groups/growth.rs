//! How the work grows from 100 to 1,000, and with the number of changes.

use std::{fs, thread, time::Duration};

use anyhow::{Result, ensure};

use super::scale::one_for_each;
use crate::{
    daemon::{Daemon, DropIn},
    kernel::Hook,
    process,
    sampling::{Sampler, median, milliseconds, wait_until},
    sandbox::{self, Interfaces},
    table::Table,
};

const SIZES: [usize; 2] = [100, 1000];
const LIVES: usize = 3;
const CHANGES: usize = 10_000;
const WORK: [&str; 6] =
    ["cold start", "adoption", "one edit", "status", "a burst of interfaces", "teardown"];

pub fn run(daemon: &mut Daemon, sampler: Sampler) -> Result<Table> {
    let mut table = Table::new(
        "From 100 to 1,000",
        "The figure is for 1,000 TCX attachments, and the baseline is bpfapp's own for 100, so a ratio \
         of 10 is linear. An edit adds an interface that does not exist to one application. Each figure \
         is the median of three lives of the daemon, and in each life, edit and status are medians too.",
    );
    let object = sandbox::read_object("counter_tc")?;
    for (label, is_one) in [("applications", false), ("interfaces of one application", true)] {
        let mut lives = SIZES.map(|_| Vec::new());
        for _ in 0..LIVES {
            for (size, lives) in SIZES.into_iter().zip(&mut lives) {
                lives.push(life(daemon, sampler, &object, size, is_one)?);
            }
        }
        for (at, work) in WORK.into_iter().enumerate() {
            let [small, large] =
                lives.each_ref().map(|lives| median(lives.iter().map(|life| life[at]).collect()));
            let target = if work == "one edit" && !is_one { 1.5 } else { 10.0 };
            table.compare(&format!("{label}: {work}"), "ms", large, small, Some(target));
        }
    }
    let [early, late] = after_changes(daemon, &object)?;
    table.compare(
        "anonymous memory after 10,000 changes, and after 1,000",
        "MB",
        late.0,
        early.0,
        Some(1.1),
    );
    table.compare("descriptors", "", late.1, early.1, Some(1.0));
    Ok(table)
}

/// The times of [`WORK`].
fn life(
    daemon: &mut Daemon,
    sampler: Sampler,
    object: &[u8],
    size: usize,
    is_one: bool,
) -> Result<[f64; 6]> {
    let file = sandbox::unseen_object(object)?;
    let drop_ins = match is_one {
        true => vec![DropIn::on_hook(0, &file, Hook::Tcx, "eth*")],
        false => one_for_each(object, size)?,
    };
    let interfaces = Interfaces::at_least(size)?;
    daemon.stop();
    drop_ins.iter().try_for_each(|drop_in| daemon.save(drop_in))?;
    let mut start = || {
        daemon.stop();
        let time = milliseconds(|| daemon.resume().and_then(|()| daemon.ctl(&["wait"]).map(drop)))?;
        Hook::Tcx.expect_programs(size).map(|()| time)
    };
    let (cold, adoption) = (start()?, start()?);

    let round = std::cell::Cell::new(0);
    let edit = || {
        let edited = drop_ins[0].with_optional_link(round.replace(round.get() + 1));
        milliseconds(|| daemon.apply(&edited))
    };
    let status = || milliseconds(|| daemon.count_ready().map(drop));
    let [edit, status] = sampler.medians([&edit, &status])?;
    daemon.remove(&drop_ins[0])?;

    drop(interfaces);
    wait_until("the interfaces are missed", || Ok(daemon.count_ready()? == 0))?;
    let mut interfaces = None;
    let burst = milliseconds(|| {
        interfaces = Some(Interfaces::at_least(size)?);
        (0..size).try_for_each(|it| {
            wait_until("it is attached", || Ok(Hook::Tcx.program_id(it)?.is_some()))
        })
    })?;
    let teardown = milliseconds(|| daemon.clear())?;
    ensure!(Hook::Tcx.program_id(size - 1)?.is_none(), "a program is left");
    Ok([cold, adoption, edit, status, burst, teardown])
}

/// The daemon's anonymous megabytes and descriptors after a tenth of the upgrades, and after all.
fn after_changes(daemon: &mut Daemon, object: &[u8]) -> Result<[(f64, f64); 2]> {
    daemon.stop();
    daemon.resume()?;
    let _interfaces = Interfaces::at_least(1)?;
    let after = |changes| {
        for _ in 0..changes {
            let file = sandbox::unseen_object(object)?;
            daemon.apply(&DropIn::on_hook(0, &file, Hook::Tcx, "eth0"))?;
            fs::remove_file(file)?;
        }
        daemon.wait_for_worker_exit()?;
        thread::sleep(Duration::from_secs(2));
        let descriptors = fs::read_dir(format!("/proc/{}/fd", daemon.pid()))?.count();
        anyhow::Ok((process::megabytes(daemon.pid(), "RssAnon")?, descriptors as f64))
    };
    Ok([after(CHANGES / 10)?, after(CHANGES - CHANGES / 10)?])
}
