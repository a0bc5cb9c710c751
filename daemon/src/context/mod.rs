//! What all applications share, and the work that concerns them all.

mod directories;
mod upkeep;

use std::sync::Arc;

use bpfapp_api::{Fault, Name, Paths, Release, Settings};
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, watch};
use tracing::warn;

use crate::{
    board::Board,
    bus::LatestCalls,
    disk::exclude_writers,
    hooks::Hooks,
    images::{Pulls, Trust},
    jobs::Jobs,
    metrics::Listener,
    network::Network,
    pins::Pins,
    records::Records,
    store::Store,
    systemd::Units,
    watch::Watcher,
    worker::Workers,
};

pub struct Context {
    pub paths: Paths,
    pub pins: Pins,
    pub store: Store,
    pub trust: Trust,
    pub pulls: Pulls,
    pub latest_calls: LatestCalls,
    pub kernel: Release,
    pub workers: Arc<Workers>,
    pub units: Arc<Units>,
    pub hooks: Hooks,
    pub network: Network,
    pub watcher: Watcher,
    pub board: Board,
    pub records: Records,
    pub metrics: Listener,
    pub jobs: Jobs,
    /// Passes share this; tidying up needs it alone.
    pub activity: RwLock<()>,
    pub settings: watch::Sender<Settings>,
    /// Fires when it is worth trying the system bus again.
    pub bus_may_be_back: Notify,
    kernel_command_line: String,
    /// The faults that belong to no application, as last logged.
    stray_faults: Mutex<Vec<Fault>>,
}

impl Context {
    pub fn new(paths: Paths, store: Store, jobs: Jobs) -> std::io::Result<Self> {
        let (pins, workers) = (Pins::new(&paths), Arc::new(Workers::new()));
        let units = Arc::new(Units::new(&paths));
        Ok(Self {
            hooks: Hooks::adopt(&pins, workers.clone(), units.clone())?,
            network: Network::new(jobs.clone())?,
            watcher: Watcher::new()?,
            store,
            trust: Trust::default(),
            latest_calls: LatestCalls::default(),
            pulls: Pulls::default(),
            kernel: Release::running().map_err(std::io::Error::other)?,
            board: Board::default(),
            records: Records::default(),
            metrics: Listener::default(),
            activity: RwLock::default(),
            settings: watch::Sender::default(),
            stray_faults: Mutex::default(),
            bus_may_be_back: Notify::new(),
            kernel_command_line: match paths.is_system() {
                true => std::fs::read_to_string("/proc/cmdline")?,
                false => String::new(),
            },
            units,
            paths,
            pins,
            workers,
            jobs,
        })
    }

    pub fn is_disabled_at_boot(&self, name: &Name) -> bool {
        crate::kernel_command_line::disables(&self.kernel_command_line, name)
    }

    pub fn settings(&self) -> Settings {
        self.settings.borrow().clone()
    }

    /// Bad settings leave the present ones in force: they must not keep a firewall from starting.
    pub fn read_settings(&self) -> Result<(), Fault> {
        let read = Settings::read(&self.paths.settings(), exclude_writers);
        let read = read.and_then(|settings| {
            self.workers.set_timeout(settings.load_timeout);
            self.trust.set(&settings, self)?;
            self.settings.send_replace(settings);
            Ok(())
        });
        self.workers.set_timeout(self.settings().load_timeout);
        let read = read.and_then(|()| self.metrics.set(self.settings().metrics_address));
        read.inspect_err(|fault| warn!("{fault}"))
    }
}
