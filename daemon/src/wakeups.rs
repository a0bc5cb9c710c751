//! All that wakes the daemon, apart from D-Bus and the applications' own timers.

use std::{
    convert::Infallible,
    fs::File,
    io,
    os::fd::{AsFd, BorrowedFd},
    sync::Arc,
};

use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use tokio::{
    io::Interest,
    signal::unix::{SignalKind, signal},
};

use crate::{
    commands::{off_thread, reload},
    context::Context,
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
