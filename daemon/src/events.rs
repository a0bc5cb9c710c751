//! All that wakes the daemon, apart from D-Bus and the applications' own timers.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    fs::File,
    io,
    os::fd::{AsFd, BorrowedFd},
    sync::Arc,
};

use bpfapp_api::{Fault, Name, bus::Error};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use tokio::{
    io::Interest,
    signal::unix::{SignalKind, signal},
};

use crate::{
    context::Context,
    jobs::{Cause, Control, Task},
    sys,
};

/// Runs until the daemon is told to stop.
pub async fn run(context: &Arc<Context>) -> io::Result<()> {
    let [own_namespace, other_namespaces] = context.network.sockets();
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let Err(error) = tokio::select! {
        _ = terminate.recv() => return Ok(()),
        _ = interrupt.recv() => return Ok(()),
        failed = hangups(context) => failed,
        failed = files(context) => failed,
        failed = interfaces(context, own_namespace) => failed,
        failed = interfaces(context, other_namespaces) => failed,
        failed = mounts(context) => failed,
        failed = audits(context) => failed,
    };
    Err(error)
}

/// Keeps the main thread free of work that may wait for the disk or the kernel's network lock.
pub async fn off_thread<T: Send + 'static>(
    context: &Arc<Context>,
    work: impl FnOnce(&Context) -> T + Send + 'static,
) -> T {
    let context = context.clone();
    let finished = tokio::task::spawn_blocking(move || work(&context)).await;
    finished.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

/// Returns once all that is on disk has been applied or has failed.
pub async fn reload(context: &Arc<Context>, force: bool) -> Result<(), Error> {
    let (names, faults) = off_thread(context, |context| {
        let settings = context.read_settings();
        let (names, faults) = context.scan();
        (names, settings.err().into_iter().chain(faults).collect::<Vec<_>>())
    })
    .await;
    let cause = if force { Cause::RELOAD | Cause::FORCE } else { Cause::RELOAD };
    pass_all(context, names, cause).await;
    if faults.is_empty() {
        return Ok(());
    }
    Err(Error::Failed(faults.iter().map(Fault::to_string).collect::<Vec<_>>().join("\n")))
}

/// Queues a pass for each at once. How they went is in their statuses.
pub fn pass_all<I: IntoIterator<Item = Name>>(
    context: &Context,
    names: I,
    cause: Cause,
) -> impl Future<Output = ()> + use<I> {
    let passes: Vec<_> =
        names.into_iter().map(|name| context.jobs.ask(&name, Task::Pass(cause))).collect();
    async {
        for pass in passes {
            let _ = pass.await;
        }
    }
}

pub async fn unload_all(context: &Arc<Context>) -> Result<(), Error> {
    unload(context, off_thread(context, Context::scan).await.0).await
}

/// Fails with the first failure, after trying all.
pub async fn unload(context: &Context, names: BTreeSet<Name>) -> Result<(), Error> {
    let asked: Vec<_> =
        names.iter().map(|name| context.jobs.ask(name, Task::Control(Control::Unload))).collect();
    let mut outcome = Ok(());
    for answer in asked {
        outcome = outcome.and(answer.await.map(drop));
    }
    outcome
}

async fn hangups(context: &Arc<Context>) -> io::Result<Infallible> {
    let mut hangup = signal(SignalKind::hangup())?;
    loop {
        hangup.recv().await;
        let context = context.clone();
        // Its faults are in the log.
        tokio::spawn(async move { reload(&context, false).await });
    }
}

async fn files(context: &Arc<Context>) -> io::Result<Infallible> {
    let inotify = sys::register(context.watcher.as_fd(), Interest::READABLE)?;
    loop {
        inotify.readable().await?.clear_ready();
        if let Some(_ticket) = context.take_file_events() {
            off_thread(context, Context::rescan).await;
        }
    }
}

async fn interfaces(context: &Arc<Context>, socket: BorrowedFd<'_>) -> io::Result<Infallible> {
    // An overflow shows as an error on the socket.
    let interest = Interest::READABLE | Interest::ERROR;
    let socket = sys::register(socket, interest)?;
    loop {
        socket.ready(interest).await?.clear_ready();
        off_thread(context, |context| context.network.catch_up()).await;
    }
}

/// A namespace gets its name by a mount, of which inotify says nothing.
async fn mounts(context: &Arc<Context>) -> io::Result<Infallible> {
    context.network.namespaces_in_use.notified().await;
    let file = File::open("/proc/self/mountinfo")?;
    let mounts = sys::register(file.as_fd(), Interest::PRIORITY)?;
    loop {
        off_thread(context, |context| context.network.mounts_changed()).await;
        mounts.ready(Interest::PRIORITY).await?.clear_ready();
    }
}

/// Tokio's timers wake early for a long wait, and a thread wakes once more to end. An idle daemon
/// needs neither.
async fn audits(context: &Arc<Context>) -> io::Result<Infallible> {
    let timer =
        TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC | TimerFlags::TFD_NONBLOCK)?;
    let expiry = sys::register(timer.as_fd(), Interest::READABLE)?;
    let mut settings = context.settings.subscribe();
    loop {
        let interval = context.settings().audit_interval;
        timer.set(Expiration::OneShot(interval.into()), TimerSetTimeFlags::empty())?;
        tokio::select! {
            _ = settings.wait_for(|settings| settings.audit_interval != interval) => continue,
            expired = expiry.readable() => expired?.clear_ready(),
        }
        // A pass may keep the kernel's network lock busy, and with it the audit.
        if context.activity.is_locked() {
            off_thread(context, Context::audit).await;
        } else {
            context.audit();
        }
    }
}
