//! What a packet costs, by the number of members.

use std::{fs, path::Path};

use anyhow::{Context, Result};

use crate::{
    daemon::Daemon,
    kernel,
    members::{CHAIN_LENGTHS, Chain, Workload, passing_packet},
    plot::{self, Pair, Panel},
    sampling::Sampler,
    sandbox::Interfaces,
    table::Table,
};

const REPEAT: u32 = 500_000;
/// The ratio that counts as "the same", since the kernel reports whole nanoseconds.
const SAME: f64 = 1.05;

pub fn run(daemon: &Daemon, sampler: Sampler, plot: Option<&Path>) -> Result<Table> {
    let mut table = Table::new(
        "A packet through an XDP chain",
        "`BPF_PROG_TEST_RUN` of the program that the daemon put on the hook, with a 64-byte packet \
         that every member passes. The call chain stands in for a dispatcher: one program that calls \
         the same members as global functions. A counter adds to a per-CPU array. A filter parses the \
         headers and looks among 64 rules: in turn, sources in a hash, ports in an array, and prefixes \
         in a trie.",
    );
    let _interfaces = Interfaces::at_least(1)?;
    let mut panels = Vec::new();
    for workload in [Workload::Counters, Workload::Filters] {
        let bars = CHAIN_LENGTHS
            .into_iter()
            .map(|length| measure(daemon, sampler, workload, length, &mut table));
        panels.push(Panel { title: workload.name(), bars: bars.collect::<Result<_>>()? });
    }
    if let Some(path) = plot {
        fs::write(path, plot::svg(&panels)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(table)
}

fn measure(
    daemon: &Daemon,
    sampler: Sampler,
    workload: Workload,
    length: usize,
    table: &mut Table,
) -> Result<Pair> {
    let packet = passing_packet();
    let time = |chain: &Chain| Ok(kernel::test_run(chain.program(), &packet, REPEAT)?.nanoseconds);
    let ours = Chain::by_daemon(daemon, workload, length)?;
    let call_chain = Chain::of_calls(workload, length)?;
    let calls_of_ten = Chain::of_calls(workload, 10)?;
    let alone = Chain::bare(workload)?;
    let [fused, calls, ten_calls, bare] = sampler.medians([
        &|| time(&ours),
        &|| time(&call_chain),
        &|| time(&calls_of_ten),
        &|| time(&alone),
    ])?;

    let mut row = |against: &str, baseline, target| {
        let work = format!("{}, against {against}", workload.label(length));
        table.compare(&work, "ns", fused, baseline, target);
    };
    if length == 1 {
        row("the bare program", bare, Some(SAME));
    }
    let target = match (workload, length) {
        (Workload::Counters, 5) => Some(0.5),
        (Workload::Counters, 10) => Some(0.4),
        (Workload::Counters, _) => None,
        (Workload::Filters, _) => Some(1.0),
    };
    row("the call chain", calls, target);
    if (workload, length) == (Workload::Counters, 64) {
        row("the call chain of 10", ten_calls, Some(2.0));
    }
    Ok(Pair { members: length, fused, calls })
}
