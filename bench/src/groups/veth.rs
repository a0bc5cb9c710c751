//! Packets a second through a chain on a real hook.

use std::{net::UdpSocket, time::Instant};

use anyhow::{Result, ensure};
use libbpf_rs::{Xdp, XdpFlags};
use nix::sys::socket::{setsockopt, sockopt::UdpGsoSegment};

use crate::{
    daemon::Daemon,
    members::{CHAIN_LENGTHS, Chain, Workload},
    sampling::Sampler,
    sandbox::{self, Interfaces},
    table::Table,
};

/// The payload of a 64-byte frame.
const PAYLOAD: usize = 22;
/// The kernel cuts each write into this many packets, which keeps the sender's share small.
const PACKETS_PER_WRITE: usize = 64;
const WRITES: usize = 2_000;

pub fn run(daemon: &Daemon, sampler: Sampler) -> Result<Table> {
    let mut table = Table::new(
        "Packets a second over veth",
        "More is better. One core sends 64-byte UDP packets from a socket, runs the chain in native \
         mode at the other end, and discards them in the network stack; the figure includes all three. \
         It is of packets that reached the last member. The baseline is the call chain, or for one \
         counter the bare program.",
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
        let (to_ours, to_baseline) = (sandbox::sender(1)?, sandbox::sender(3)?);
        let [ours, baseline] = sampler
            .medians([&|| millions_a_second(&to_ours, &ours), &|| {
                millions_a_second(&to_baseline, &baseline)
            }])?;
        table.compare(&Workload::Counters.label(length), "Mpps", ours, baseline, None);
    }
    Ok(table)
}

fn millions_a_second(sender: &UdpSocket, chain: &Chain) -> Result<f64> {
    setsockopt(sender, UdpGsoSegment, &PAYLOAD.try_into()?)?;
    let before = chain.counted()?;
    let start = Instant::now();
    for _ in 0..WRITES {
        sender.send(&[0; PAYLOAD * PACKETS_PER_WRITE])?;
    }
    let seconds = start.elapsed().as_secs_f64();
    let arrived = chain.counted()? - before;
    ensure!(arrived > 0, "no packet reached the end of the chain");
    Ok(arrived as f64 / seconds / 1e6)
}
