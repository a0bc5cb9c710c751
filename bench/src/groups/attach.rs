//! From asking for one program to its being attached.

use std::{fs, os::unix::fs::MetadataExt, thread, time::Duration};

use anyhow::{Context, Result, ensure};
use libbpf_rs::MapHandle;
use nix::{sys::signal::kill, unistd::Pid};

use crate::{
    bpftool::{self, Batch},
    daemon::{Daemon, DropIn},
    floor,
    kernel::{self, Hook},
    sampling::{Sampler, milliseconds, wait_until},
    sandbox::{self, Interfaces},
    table::Table,
};

/// A way to hand the daemon an application, which returns its milliseconds.
type Way<'a> = &'a dyn Fn(&DropIn) -> Result<f64>;

pub fn run(daemon: &Daemon, sampler: Sampler) -> Result<Table> {
    let mut table = Table::new(
        "Load and attach one program",
        "The baseline is one bpftool process that does all; two commands are `bpftool prog load` and \
         then `bpftool net attach`. Each round has a new interface, and an object \
         that the daemon has not seen. D-Bus calls use a held connection. The worker is running \
         unless the row says that it is cold. The floor over D-Bus is libbpf in a process that is running already, \
         plus a call that does nothing. For a client it has a process that does nothing as well.",
    );
    let by_bus = |drop_in: &DropIn| daemon.time_bus_apply(drop_in);
    let by_ctl = |drop_in: &DropIn| daemon.time_ctl_apply(drop_in);
    let by_saving = |drop_in: &DropIn| {
        daemon.warm_worker()?;
        milliseconds(|| {
            daemon.save(drop_in)?;
            wait_until("the saved file is attached", || Ok(Hook::Tcx.program_id(0)?.is_some()))
        })
    };
    let when_cold = |drop_in: &DropIn| {
        daemon.wait_for_worker_exit()?;
        milliseconds(|| daemon.apply(drop_in))
    };

    let object = sandbox::read_object("counter_tc")?;
    let tcx = |way: Way| on_interface(daemon, &object, Hook::Tcx, way);
    let [baseline, as_typed, bus, ctl, saved, cold, libbpf, call, process] = sampler.medians([
        &|| bpftool::time_attach(&object, Hook::Tcx, 1),
        &|| bpftool::time_attach_by(&object, Hook::Tcx, 1, 1),
        &|| tcx(&by_bus),
        &|| tcx(&by_ctl),
        &|| tcx(&by_saving),
        &|| tcx(&when_cold),
        &|| floor::time_attach("counter_tc", Hook::Tcx),
        &|| daemon.time_empty_call(),
        &floor::time_process,
    ])?;
    table.compare("TCX, over D-Bus", "ms", bus, baseline, Some(0.5));
    table.compare("TCX, by `bpfappctl`", "ms", ctl, baseline, Some(1.0));
    table.compare("TCX, over D-Bus, against two commands", "ms", bus, as_typed, None);
    table.compare("TCX, by `bpfappctl`, against two commands", "ms", ctl, as_typed, None);
    table.compare("TCX, by saving a file", "ms", saved, baseline, None);
    table.compare("TCX, over D-Bus, cold worker", "ms", cold, baseline, Some(2.0));
    table.compare("TCX, over D-Bus, against the floor", "ms", bus, libbpf + call, None);
    table.compare(
        "TCX, by `bpfappctl`, against the floor",
        "ms",
        ctl,
        libbpf + call + process,
        None,
    );

    let object = sandbox::read_object("counter")?;
    let [baseline, bus, ctl, libbpf] = sampler.means([
        &|| bpftool::time_attach(&object, Hook::Xdp, 1),
        &|| on_interface(daemon, &object, Hook::Xdp, &by_bus),
        &|| on_interface(daemon, &object, Hook::Xdp, &by_ctl),
        &|| floor::time_attach("counter", Hook::Xdp),
    ])?;
    table.compare("XDP, over D-Bus", "ms", bus, baseline, Some(0.8));
    table.compare("XDP, by `bpfappctl`", "ms", ctl, baseline, Some(0.8));
    table.compare("XDP, over D-Bus, against the floor", "ms", bus, libbpf + call, None);

    let object = tracer_of_this_process()?;
    let [baseline, bus, ctl] = sampler.medians([
        &|| on_tracepoint_by_bpftool(&object),
        &|| on_tracepoint(daemon, &object, &by_bus),
        &|| on_tracepoint(daemon, &object, &by_ctl),
    ])?;
    table.compare("tracepoint, over D-Bus", "ms", bus, baseline, Some(1.0));
    table.compare("tracepoint, by `bpfappctl`", "ms", ctl, baseline, Some(1.0));
    Ok(table)
}

fn on_interface(daemon: &Daemon, object: &[u8], hook: Hook, way: Way) -> Result<f64> {
    let _interfaces = Interfaces::at_least(1)?;
    let time = way(&DropIn::on_hook(0, &sandbox::unseen_object(object)?, hook, "eth0"))?;
    hook.expect_programs(1)?;
    daemon.clear()?;
    Ok(time)
}

fn on_tracepoint(daemon: &Daemon, object: &[u8], way: Way) -> Result<f64> {
    let link = r#"{ name = "syscalls/sys_enter_kill" }"#;
    let time = way(&DropIn::new("app-0", &sandbox::unseen_object(object)?, link))?;
    expect_tracer_fires(&daemon.map(0)?)?;
    daemon.clear()?;
    let_tracepoint_go();
    Ok(time)
}

fn on_tracepoint_by_bpftool(object: &[u8]) -> Result<f64> {
    let mut batch = Batch::new()?;
    let (_, map) = batch.load_with_map(&sandbox::unseen_object(object)?, "autoattach");
    let time = batch.time()?;
    expect_tracer_fires(&MapHandle::from_pinned_path(map)?)?;
    drop(batch);
    let_tracepoint_go();
    Ok(time)
}

/// The kernel detaches in the background, and an attach meanwhile would wait for it.
fn let_tracepoint_go() {
    thread::sleep(Duration::from_millis(400));
}

fn expect_tracer_fires(map: &MapHandle) -> Result<()> {
    kill(Pid::this(), None)?;
    ensure!(kernel::count(map)? > 0, "the tracer did not fire");
    Ok(())
}

/// Fills in `watched` of `tracer.bpf.c`.
fn tracer_of_this_process() -> Result<Vec<u8>> {
    const PLACEHOLDER: &[u8; 24] = b"the process to watch...\0";
    let mut object = sandbox::read_object("tracer")?;
    let at = object.windows(PLACEHOLDER.len()).position(|bytes| bytes == PLACEHOLDER);
    let at = at.context("the tracer has no placeholder")?;
    let namespace = fs::metadata("/proc/self/ns/pid")?;
    let process = [namespace.dev(), namespace.ino(), std::process::id().into()];
    object[at..][..PLACEHOLDER.len()].copy_from_slice(&process.map(u64::to_ne_bytes).concat());
    Ok(object)
}
