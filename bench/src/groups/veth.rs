//! Packets a second through a chain on a real hook.

use std::os::fd::AsFd;

use anyhow::{Result, ensure};
use libbpf_rs::{MapCore, MapFlags, Xdp, XdpFlags};

use crate::{
    daemon::Daemon,
    kernel::{self, Loaded},
    members::{CHAIN_LENGTHS, Chain, Workload, passing_packet},
    sampling::Sampler,
    sandbox::{self, Interfaces},
    table::Table,
};

const PACKETS: u32 = 500_000;

pub fn run(daemon: &Daemon, sampler: Sampler) -> Result<Table> {
    let mut table = Table::new(
        "Packets a second over veth",
        "More is better. One core sends 64-byte packets from an XDP generator, runs the chain in \
         native mode at the other end, and discards them in the network stack. Only packets that \
         the last member counted are counted. The baseline is the call chain, or for one counter \
         the bare program.",
    );
    for length in CHAIN_LENGTHS {
        let _interfaces = Interfaces::at_least(4)?;
        let ours = Chain::by_daemon(daemon, Workload::Counters, length)?;
        let baseline = match length {
            1 => Chain::bare(Workload::Counters)?,
            _ => Chain::of_calls(Workload::Counters, length)?,
        };
        Xdp::new(baseline.program())
            .attach(sandbox::ifindex(2)?.try_into()?, XdpFlags::DRV_MODE)?;
        let [ours, baseline] = sampler.medians([&|| millions_a_second(1, &ours), &|| {
            millions_a_second(3, &baseline)
        }])?;
        table.compare(
            &Workload::Counters.label(length),
            "Mpps",
            ours,
            baseline,
            None,
        );
    }
    Ok(table)
}

/// Sends out of `ethN` to the chain on its peer.
fn millions_a_second(interface: usize, chain: &Chain) -> Result<f64> {
    let sender = Loaded::new("sender")?;
    let ifindex = sandbox::ifindex(interface)?.to_ne_bytes();
    sender
        .map("out_ifindex")?
        .update(&0u32.to_ne_bytes(), &ifindex, MapFlags::ANY)?;

    let before = chain.counted()?;
    let run = kernel::live_run(sender.program("send")?.as_fd(), &passing_packet(), PACKETS)?;
    let arrived = chain.counted()? - before;
    ensure!(arrived > 0, "no packet from eth{interface} arrived");
    Ok(arrived as f64 * 1e3 / (run.nanoseconds * f64::from(PACKETS)))
}
