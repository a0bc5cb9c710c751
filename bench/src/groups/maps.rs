//! Filling a large map and dumping it. Only one such map exists at a time.

use std::{cell::Cell, fs, process::Command};

use anyhow::{Result, ensure};
use libbpf_rs::{MapCore, MapHandle};

use crate::{
    bpftool::{self, Batch},
    daemon::{Daemon, DropIn},
    process,
    sampling::{Sampler, milliseconds},
    sandbox,
    table::Table,
};

pub fn run(daemon: &Daemon, sampler: Sampler, entries: u32) -> Result<Table> {
    let mut table = Table::new(
        "Maps",
        "A hash of 4-byte keys and values. `bpfappctl apply` with an entries file, beside a load and \
         one `bpftool batch file` of updates. `map dump --json` beside `bpftool map dump -j`.",
    );
    let object = sandbox::file(sandbox::read_object("table")?)?;
    let lines = sandbox::file(String::from_iter((0..entries).map(|key| format!("{key} 1\n"))))?;
    let drop_in = DropIn::new("app-0", &object, "").with_entries(&lines);
    let is_full = |map: MapHandle| map.keys().count() == entries as usize;

    let by_daemon = || {
        let time = daemon.time_ctl_apply(&drop_in)?;
        ensure!(is_full(daemon.map(0)?), "the daemon left entries out");
        daemon.clear().map(|()| time)
    };
    let by_bpftool = || {
        let mut batch = Batch::new()?;
        let (_, pin) = batch.load_with_map(&object, "");
        let load = batch.time()?;
        let id = MapHandle::from_pinned_path(&pin)?.info()?.info.id;
        let updates = sandbox::file(String::from_iter((0..entries).map(|key| {
            let [a, b, c, d] = key.to_ne_bytes();
            format!("map update id {id} key {a} {b} {c} {d} value 1 0 0 0\n")
        })))?;
        let mut command = Command::new("bpftool");
        let time =
            milliseconds(|| process::run(command.args(["batch", "file"]).arg(&updates)).map(drop))?;
        fs::remove_file(updates)?;
        ensure!(is_full(MapHandle::from_pinned_path(pin)?), "bpftool left entries out");
        Ok(load + time)
    };
    let [ours, baseline] = sampler.medians([&by_daemon, &by_bpftool])?;
    table.compare(&format!("fill {entries} entries"), "ms", ours, baseline, Some(0.5));

    daemon.apply(&drop_in)?;
    daemon.wait_for_worker_exit()?;
    let (pid, id) = (daemon.pid(), daemon.map(0)?.info()?.info.id.to_string());
    let (before, peak) = (process::megabytes(pid, "VmRSS")?, Cell::new(0.0_f64));
    let our_dump = || {
        // This resets the peak.
        fs::write(format!("/proc/{pid}/clear_refs"), "5")?;
        let time =
            milliseconds(|| daemon.ctl(&["map", "dump", "app-0", "state", "--json"]).map(drop));
        peak.set(peak.get().max(process::megabytes(pid, "VmHWM")?));
        time
    };
    let their_dump = || milliseconds(|| bpftool::run(&["map", "dump", "-j", "id", &id]).map(drop));
    let [ours, baseline] = sampler.medians([&our_dump, &their_dump])?;
    daemon.clear()?;
    table.compare("dump them", "ms", ours, baseline, Some(0.5));
    table.state("resident before the dump", "MB", before, None);
    table.state("peak during the dump", "MB", peak.get(), None);
    Ok(table)
}
