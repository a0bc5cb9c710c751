//! Replacing a counter under traffic, keeping its map.

use std::{
    cell::Cell,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};
use libbpf_rs::MapHandle;

use crate::{
    bpftool::Batch,
    daemon::{Daemon, DropIn},
    kernel::{self, Hook},
    sampling::Sampler,
    sandbox::{self, Interfaces},
    table::Table,
};

/// Bounds the traffic of a round that hangs.
const MOST_PACKETS: u64 = 200_000;

/// Packets over all rounds.
#[derive(Default)]
struct Tally {
    sent: Cell<u64>,
    missed: Cell<u64>,
    seen_twice: Cell<u64>,
}

pub fn run(daemon: &Daemon, sampler: Sampler) -> Result<Table> {
    let mut table = Table::new(
        "Upgrade, keeping the map",
        "Applying a new object, with a packet arriving about every 0.1 ms. The baseline \
         is one `bpftool batch` process that loads with the pinned map and overwrites the XDP \
         program. bpftool cannot replace a TCX program.",
    );
    let (xdp, tcx) = (sandbox::read_object("counter")?, sandbox::read_object("counter_tc")?);
    let tally = Tally::default();
    let (by_bus, by_ctl) = (Daemon::time_bus_apply, Daemon::time_ctl_apply);
    let [bus, ctl, baseline, on_tcx] = sampler.means([
        &|| by_daemon(daemon, by_bus, &xdp, Hook::Xdp, &tally),
        &|| by_daemon(daemon, by_ctl, &xdp, Hook::Xdp, &tally),
        &|| by_bpftool(&xdp),
        &|| by_daemon(daemon, by_ctl, &tcx, Hook::Tcx, &tally),
    ])?;
    table.compare("XDP, over D-Bus", "ms", bus, baseline, Some(1.0));
    table.compare("XDP, by `bpfappctl`", "ms", ctl, baseline, Some(1.0));
    table.state("TCX, by `bpfappctl`", "ms", on_tcx, None);
    let missed = format!("packets missed, of {}", tally.sent.get());
    table.state(&missed, "", tally.missed.get() as f64, Some(0.0));
    table.state("packets seen twice", "", tally.seen_twice.get() as f64, Some(0.0));
    Ok(table)
}

fn by_daemon(
    daemon: &Daemon,
    apply: fn(&Daemon, &DropIn) -> Result<f64>,
    object: &[u8],
    hook: Hook,
    tally: &Tally,
) -> Result<f64> {
    let _interfaces = Interfaces::at_least(2)?;
    let version =
        || sandbox::unseen_object(object).map(|path| DropIn::on_hook(0, &path, hook, "eth0"));
    daemon.apply(&version()?)?;
    let next = version()?;
    let (time, sent) = under_traffic(hook, || apply(daemon, &next))?;
    let counted = kernel::count(&daemon.map(0)?)?;
    tally.sent.update(|sum| sum + sent);
    tally.missed.update(|sum| sum + sent.saturating_sub(counted));
    tally.seen_twice.update(|sum| sum + counted.saturating_sub(sent));
    daemon.clear()?;
    Ok(time)
}

fn by_bpftool(object: &[u8]) -> Result<f64> {
    let _interfaces = Interfaces::at_least(2)?;
    let mut batch = Batch::new()?;
    let (old, map) = batch.load_with_map(&sandbox::unseen_object(object)?, "");
    batch.attach(&old, Hook::Xdp, 0);
    batch.time()?;
    let reuse = format!("map name state pinned {}", map.display());
    let new = batch.load(&sandbox::unseen_object(object)?, &reuse);
    batch.attach(&new, Hook::Xdp, 0);
    let (time, _) = under_traffic(Hook::Xdp, || batch.time())?;
    ensure!(kernel::count(&MapHandle::from_pinned_path(map)?)? > 0, "no packet arrived");
    Ok(time)
}

/// Sends from eth1 to eth0 during `upgrade`, and returns its time and the number of packets.
fn under_traffic(hook: Hook, upgrade: impl FnOnce() -> Result<f64>) -> Result<(f64, u64)> {
    let socket = sandbox::sender(1)?;
    let done = AtomicBool::new(false);
    let send = || {
        let mut sent = 0;
        while !done.load(Ordering::Relaxed) && sent < MOST_PACKETS {
            socket.send(b"bench")?;
            sent += 1;
            thread::sleep(Duration::from_micros(50));
        }
        anyhow::Ok(sent)
    };

    let before = hook.program_id(0)?;
    let (time, sent) = thread::scope(|scope| {
        let sender = scope.spawn(send);
        let time = upgrade();
        thread::sleep(Duration::from_millis(20));
        done.store(true, Ordering::Relaxed);
        (time, sender.join().expect("the sender panicked"))
    });
    let result = (time?, sent?);
    ensure!(hook.program_id(0)? != before, "the old program is still attached");
    Ok(result)
}
