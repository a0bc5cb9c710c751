//! A hundred interfaces.

use anyhow::Result;

use crate::{
    bpftool::{self, Batch},
    daemon::{Daemon, DropIn},
    kernel::Hook,
    sampling::{Sampler, milliseconds},
    sandbox::{self, Interfaces},
    table::Table,
};

const COUNT: usize = 100;

pub fn run(daemon: &Daemon, sampler: Sampler) -> Result<Table> {
    let mut table = Table::new(
        "100 interfaces",
        "bpfapp's time is for writing the drop-ins and `bpfappctl reload`; the baseline is one \
         bpftool process for each application. The applications have one object, and each its own program and map. \
         The baseline for status is `bpftool --json net show`, which lists attachments but no maps.",
    );
    let object = sandbox::read_object("counter_tc")?;

    let [ours, baseline, unbatched, as_typed] = sampler.medians([
        &|| bring_up(daemon, &one_for_each(&object, COUNT)?),
        &|| one_for_each_by_bpftool(&object, usize::MAX),
        &|| one_for_each_by_bpftool(&object, 2),
        &|| one_for_each_by_bpftool(&object, 1),
    ])?;
    table.compare("100 TCX applications, one on each", "ms", ours, unbatched, Some(0.25));
    table.compare("the same, against two commands for each", "ms", ours, as_typed, None);
    table.compare("the same, against one `bpftool batch`", "ms", ours, baseline, None);

    let [ours, baseline] = sampler.medians([
        &|| {
            bring_up(
                daemon,
                &[DropIn::on_hook(0, &sandbox::unseen_object(&object)?, Hook::Tcx, "eth*")],
            )
        },
        &|| bpftool::time_attach(&object, Hook::Tcx, COUNT),
    ])?;
    table.compare("one TCX application on all", "ms", ours, baseline, None);

    let _interfaces = Interfaces::at_least(COUNT)?;
    daemon.bring_up(&one_for_each(&object, COUNT)?)?;
    let [bus, ctl, baseline] = sampler.medians([
        &|| milliseconds(|| daemon.count_ready().map(drop)),
        &|| milliseconds(|| daemon.ctl(&["status", "--json"]).map(drop)),
        &|| milliseconds(|| bpftool::run(&["--json", "net", "show"]).map(drop)),
    ])?;
    table.compare("status of 100, over D-Bus", "ms", bus, baseline, Some(1.0));
    table.compare("status of 100, by `bpfappctl`", "ms", ctl, baseline, Some(1.0));
    Ok(table)
}

/// A TCX application for each of so many interfaces.
pub fn one_for_each(object: &[u8], interfaces: usize) -> Result<Vec<DropIn>> {
    let object = sandbox::unseen_object(object)?;
    let drop_in = |number| DropIn::on_hook(number, &object, Hook::Tcx, &format!("eth{number}"));
    Ok((0..interfaces).map(drop_in).collect())
}

fn bring_up(daemon: &Daemon, drop_ins: &[DropIn]) -> Result<f64> {
    let interfaces = Interfaces::at_least(COUNT)?;
    let time = daemon.bring_up(drop_ins)?;
    Hook::Tcx.expect_programs(COUNT)?;
    drop(interfaces);
    daemon.clear()?;
    Ok(time)
}

fn one_for_each_by_bpftool(object: &[u8], per_process: usize) -> Result<f64> {
    let _interfaces = Interfaces::at_least(COUNT)?;
    let object = sandbox::unseen_object(object)?;
    let mut batch = Batch::new()?;
    for interface in 0..COUNT {
        let program = batch.load(&object, "");
        batch.attach(&program, Hook::Tcx, interface);
    }
    let time = batch.time_by(per_process)?;
    Hook::Tcx.expect_programs(COUNT)?;
    Ok(time)
}
