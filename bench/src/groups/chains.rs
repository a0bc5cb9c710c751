//! The time to build and to change a chain.

use anyhow::{Result, ensure};

use crate::{
    bpftool,
    daemon::Daemon,
    kernel::Hook,
    members::Workload,
    sampling::Sampler,
    sandbox::{self, Interfaces},
    table::Table,
};

pub fn run(daemon: &Daemon, sampler: Sampler) -> Result<Table> {
    let mut table = Table::new(
        "Building an XDP chain",
        "Each application is a counter with an object of its own. Bringing up is writing the drop-ins \
         and `bpfappctl reload`; adding is `bpfappctl apply`. bpftool cannot chain, so the baseline \
         is its time to load and attach one program.",
    );
    let object = sandbox::read_object("counter")?;
    let [baseline, ten, eleventh, last] = sampler.means([
        &|| bpftool::time_attach(&object, Hook::Xdp, 1),
        &|| bring_up(daemon, 10),
        &|| add_one(daemon, 10),
        &|| add_one(daemon, 63),
    ])?;
    table.compare("ten applications together", "ms", ten, baseline, Some(1.5));
    table.compare("adding one to 10", "ms", eleventh, baseline, None);
    table.compare("adding one to 63", "ms", last, baseline, None);
    Ok(table)
}

fn bring_up(daemon: &Daemon, length: usize) -> Result<f64> {
    let _interfaces = Interfaces::at_least(1)?;
    let time = daemon.bring_up(&Workload::Counters.drop_ins(length)?)?;
    Hook::Xdp.expect_programs(1)?;
    daemon.clear()?;
    Ok(time)
}

fn add_one(daemon: &Daemon, length: usize) -> Result<f64> {
    let _interfaces = Interfaces::at_least(1)?;
    daemon.bring_up(&Workload::Counters.drop_ins(length)?)?;
    let before = Hook::Xdp.program_id(0)?;
    let time = daemon.time_ctl_apply(&Workload::Counters.drop_in(length)?)?;
    ensure!(Hook::Xdp.program_id(0)? != before, "the chain did not change");
    daemon.clear()?;
    Ok(time)
}
