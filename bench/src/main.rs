//! Measures bpfapp beside its baselines, and prints Markdown tables. `scripts/bench` runs it.

mod bpftool;
mod daemon;
mod floor;
mod groups;
mod kernel;
mod members;
mod plot;
mod process;
mod sampling;
mod sandbox;
mod table;

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};

use crate::{daemon::Daemon, sampling::Sampler};

/// Measures bpfapp beside its baselines, in namespaces of its own
#[derive(Parser)]
#[command(bin_name = "scripts/bench")]
struct Options {
    /// What to measure [default: everything]
    groups: Vec<Group>,
    /// The samples behind each median
    #[arg(long, default_value_t = 11, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// The size of the `maps` group
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    entries: u32,
    /// Draw the `packets` group as an SVG file
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Group {
    /// Loading and attaching one program
    Attach,
    /// 100 interfaces, and their status
    Scale,
    /// From 100 to 1,000 applications or interfaces, and 10,000 changes
    Growth,
    /// Replacing a program under traffic
    Upgrade,
    /// Memory and wake-ups
    Idle,
    /// Nanoseconds a packet, by the number of members
    Packets,
    /// Packets a second over veth
    Veth,
    /// Bringing up a chain, and adding to it
    Chains,
    /// Filling a large map, and dumping it
    Maps,
    /// Objects from a registry, cached and pulled
    Images,
    /// From `kubectl apply` to enforced and reported; memory; writes to the API
    Kubernetes,
    /// From a pod's sandbox to its link, on an empty node and on a full one
    Pods,
}

fn main() -> Result<()> {
    let mut options = Options::parse();
    if options.groups.is_empty() {
        options.groups = Group::value_variants().to_vec();
    }
    ensure!(
        options.plot.is_none() || options.groups.contains(&Group::Packets),
        "--plot needs the `packets` group"
    );
    sandbox::enter().context("cannot make the namespaces, which needs root")?;
    println!("{}\n", describe_run(options.rounds)?);

    let sampler = Sampler::new(options.rounds.into());
    for group in &options.groups {
        let mut daemon = Daemon::start()?;
        let table = match group {
            Group::Attach => groups::attach::run(&daemon, sampler),
            Group::Scale => groups::scale::run(&daemon, sampler),
            Group::Growth => groups::growth::run(&mut daemon, sampler),
            Group::Upgrade => groups::upgrade::run(&daemon, sampler),
            Group::Idle => groups::idle::run(&daemon),
            Group::Packets => groups::packets::run(&daemon, sampler, options.plot.as_deref()),
            Group::Veth => groups::veth::run(&daemon, sampler),
            Group::Maps => groups::maps::run(&daemon, sampler, options.entries),
            Group::Images => groups::images::run(&daemon, sampler),
            Group::Kubernetes => groups::kubernetes::run(sampler),
            Group::Pods => groups::pods::run(sampler),
            Group::Chains => groups::chains::run(&daemon, sampler),
        };
        println!("{}", table.inspect_err(|_| daemon.print_log_tail())?);
    }
    Ok(())
}

fn describe_run(rounds: u16) -> Result<String> {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo")?;
    let processor = process::field(&cpuinfo, "model name").unwrap_or(std::env::consts::ARCH);
    let cores = std::thread::available_parallelism()?;
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    let build = if cfg!(debug_assertions) { "debug" } else { "release" };
    Ok(format!(
        "{processor}, {cores} cores, Linux {}, {}, {build} build. Medians of {rounds} interleaved \
         rounds, or where an XDP hook changes, means of four times as many. \
         State is on tmpfs. A ratio is bpfapp's figure over the baseline's.",
        kernel.trim(),
        bpftool::version()?,
    ))
}
