//! Keeps eBPF applications loaded and attached as their files declare.
//!
//! All state is in bpffs and the store, and is sound at every moment. So stopping is just exiting.

mod app;
mod attach;
mod board;
mod bus;
mod cgroups;
mod commands;
mod context;
mod disk;
mod format;
mod heap;
mod hooks;
mod images;
mod inspect;
mod instance;
mod jobs;
mod kernel_command_line;
mod maps;
mod metrics;
mod network;
mod pending;
mod pins;
mod records;
mod store;
mod supervisor;
mod sys;
mod systemd;
mod version;
mod wakeups;
mod watch;
mod worker;

use std::{collections::BTreeSet, path::PathBuf, process::exit, sync::Arc, time::Duration};

use anyhow::{Context as _, Result, anyhow};
use bpfapp_api::{Name, Paths};
use clap::{CommandFactory, Parser};
use context::Context;
use jobs::Cause;
use nix::sys::{
    resource::{Resource, getrlimit, setrlimit},
    signal::{SigSet, Signal},
};
use supervisor::Supervisor;
use tokio::net::UnixListener;
use tracing_subscriber::{filter::LevelFilter, prelude::*};

/// Keeps eBPF applications loaded and attached as their files declare
///
/// It runs in the foreground. Stopping it detaches nothing, and the next start carries on with
/// what is in the kernel. SIGHUP reloads the settings and all drop-ins.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// Put every path under DIR, to run beside another instance
    #[arg(long, value_name = "DIR", env = "BPFAPP_ROOT")]
    root: Option<PathBuf>,
    /// Unload every application and exit; `bpfappctl unload --all` does this if no daemon runs
    #[arg(long)]
    unload_all: bool,
    /// Print the manual page
    #[arg(long)]
    man: bool,
    #[arg(long, hide = true)]
    worker: bool,
}

fn main() {
    let arguments = Arguments::parse();
    let outcome = match arguments {
        Arguments { worker: true, .. } => worker::serve().map_err(Into::into),
        Arguments { man: true, .. } => clap_mangen::Man::new(Arguments::command())
            .render(&mut std::io::stdout())
            .map_err(Into::into),
        Arguments { root, unload_all, .. } => run(root, unload_all),
    };
    if let Err(error) = outcome {
        stop(Err(error));
    }
}

fn run(root: Option<PathBuf>, unload_all: bool) -> Result<()> {
    heap::use_one_arena();
    start_logging();
    // A writer that meets one of our read leases raises this, and its default is to kill.
    SigSet::from(Signal::SIGIO).thread_block()?;
    let (_, most_descriptors) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_descriptors, most_descriptors)?;

    let paths = Paths::new(root.as_deref())?;
    let (_lock, store) = instance::prepare(&paths)?;
    bpfapp_loader::note::check_names().context("cannot try the kernel")?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        // Each busy application has a thread, so that none waits for another.
        .max_blocking_threads(4096)
        .thread_keep_alive(Duration::from_secs(1))
        .build()?;
    runtime.block_on(async {
        let socket = (!unload_all).then(|| bus::listen(&paths.socket())).transpose()?;
        let (jobs, queue) = jobs::Jobs::channel();
        let context = &Arc::new(Context::new(paths, store, jobs).context("cannot start")?);
        let _ = context.read_settings();
        let (supervisor, names) = Supervisor::new(context.clone());
        let work = async {
            match socket {
                Some(socket) => serve(context, socket, names).await,
                None => {
                    commands::unload(context, names).await.map_err(|error| anyhow!(error.message()))
                }
            }
        };
        tokio::select! {
            biased;
            outcome = work => stop(outcome),
            () = supervisor.run(queue) => stop(Ok(())),
        }
    })
}

/// Runs until the daemon is told to stop.
async fn serve(context: &Arc<Context>, socket: UnixListener, names: BTreeSet<Name>) -> Result<()> {
    tokio::spawn(metrics::serve(context.clone()));
    let first_passes = commands::pass_all(context, names, Cause::FILES);
    let service = async {
        first_passes.await;
        systemd::ready(&context.board);
        std::future::pending().await
    };
    tokio::select! {
        biased;
        ended = wakeups::run(context) => Ok(ended?),
        () = bus::serve(socket, context) => Ok(()),
        never = systemd::keep_informed(&context.board) => never,
        never = service => never,
    }
}

/// Exits without running destructors: a chain that is dropped is unpinned.
fn stop(outcome: Result<()>) -> ! {
    let Err(error) = outcome else { exit(0) };
    eprintln!("bpfappd: {error:#}");
    exit(if error.is::<format::Later>() { format::EXIT_LATER_FORMAT } else { 1 })
}

fn start_logging() {
    let journal = std::env::var_os("JOURNAL_STREAM").and_then(|_| tracing_journald::layer().ok());
    let journal = journal.map(|journal| journal.with_field_prefix(None));
    let terminal = journal.is_none().then(|| {
        tracing_subscriber::fmt::layer()
            .with_target(false)
            .with_writer(std::io::stderr)
            .log_internal_errors(false)
    });
    tracing_subscriber::registry().with(LevelFilter::INFO).with(journal).with(terminal).init();
}
