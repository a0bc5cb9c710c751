//! What all applications share, and the work that concerns them all.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use bpfapp_api::{Fault, Name, Paths, Release, Settings, list_names, status::Status};
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, watch};
use tracing::warn;

use crate::{
    board::{Board, Entry},
    bus::LatestCalls,
    disk::exclude_writers,
    hooks::Hooks,
    images::{Pulls, Trust},
    jobs::{Cause, Jobs},
    metrics::Listener,
    network::Network,
    pending::{Pending, Ticket},
    pins::Pins,
    records::Records,
    store::Store,
    sys,
    systemd::Units,
    watch::{Owner, Routes, Watcher},
    worker::Workers,
};

/// How long a status waits to take in what happened just before it was asked for.
const STATUS_PATIENCE: Duration = Duration::from_millis(250);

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
    /// The passes that have started and have not yet reached a network hook.
    pub arrivals: Arc<Pending>,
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
        let (pins, workers, arrivals) =
            (Pins::new(&paths), Arc::new(Workers::new()), Arc::<Pending>::default());
        let units = Arc::new(Units::new(&paths));
        Ok(Self {
            hooks: Hooks::adopt(&pins, workers.clone(), units.clone(), arrivals.clone())?,
            network: Network::new(jobs.clone())?,
            watcher: Watcher::new()?,
            store,
            trust: Trust::default(),
            latest_calls: LatestCalls::default(),
            pulls: Pulls::default(),
            kernel: Release::running().map_err(std::io::Error::other)?,
            board: Board::new(),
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
            arrivals,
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

    /// The applications that are known or have a file, and the faults that belong to none.
    pub fn scan(&self) -> (BTreeSet<Name>, Vec<Fault>) {
        while self.follow_directories() {}
        let (mut names, faults) = list_names(&self.paths);
        names.extend(self.board.all().iter().map(|entry| entry.name.clone()));
        let logged = std::mem::replace(&mut *self.stray_faults.lock(), faults.clone());
        faults.iter().filter(|fault| !logged.contains(fault)).for_each(|fault| warn!("{fault}"));
        (names, faults)
    }

    /// Returns whether the directories are other ones than before.
    fn follow_directories(&self) -> bool {
        let mut routes = Routes::default();
        if self.settings().watch {
            self.paths.drop_ins().iter().for_each(|directory| routes.add_directory(directory));
        }
        self.watcher.follow(&Owner::Directories, routes)
    }

    pub fn rescan(&self) {
        self.scan().0.iter().for_each(|name| self.jobs.wake(name, Cause::FILES));
    }

    /// Wakes the applications that the queued file events concern. A ticket comes back if a whole
    /// directory has changed; hold it through a [`Self::rescan`].
    #[must_use]
    pub fn take_file_events(&self) -> Option<Ticket> {
        let mut rescan = None;
        self.watcher.drain(|owner| match owner {
            Owner::Directories => rescan = Some(self.jobs.unreported.announce()),
            Owner::SystemBus => self.bus_may_be_back.notify_one(),
            Owner::Files(name) => self.jobs.wake(&name, Cause::FILES),
            Owner::Targets(name) => self.jobs.wake(&name, Cause::TARGETS),
        });
        rescan
    }

    /// Lets the applications take in all that has happened so far, so that a status asked for right
    /// after a file was saved does not call the old version ready.
    pub fn catch_up(&self) {
        if let Some(_ticket) = self.take_file_events() {
            self.rescan();
        }
        self.network.catch_up();
        self.jobs.unreported.wait(STATUS_PATIENCE);
    }

    /// Reads an application's status from the kernel, and has it repaired if need be.
    pub fn observe(&self, entry: &Entry) -> Status {
        let observed = self.board.observe(entry, &self.hooks);
        if observed.drifted {
            self.jobs.wake(&entry.name, Cause::TARGETS);
        }
        observed.status
    }

    /// Finds what has changed with no event.
    pub fn audit(&self) {
        if self.follow_directories() {
            self.rescan();
        }
        self.network.catch_up();
        self.records.audit(self);
        self.bus_may_be_back.notify_one();
        for entry in self.board.all() {
            // Its unit may have been stopped for another application's forced change.
            let lacks_unit = self.observe(&entry).enforced && self.units.is_stopped(&entry.name);
            if lacks_unit || entry.report.lock().needs_polling() {
                self.jobs.wake(&entry.name, Cause::TARGETS);
            }
        }
    }

    /// Gives back what the last passes used.
    pub fn tidy(&self) {
        if let Some(_alone) = self.activity.try_write() {
            let (mut in_use, mut images) = (Vec::new(), self.pulls.images());
            for entry in self.board.all() {
                let report = entry.report.lock();
                images.extend(report.desired_image.clone());
                in_use.extend(report.version.iter().map(|version| version.record.clone()));
                in_use.extend(
                    report.trial.iter().filter_map(|trial| self.store.record(trial.before?).ok()),
                );
            }
            self.store.collect(in_use, images);
            self.hooks.tidy();
            crate::version::sharing::sweep_marks(self);
        }
        self.workers.dismiss_idle();
        sys::return_free_memory();
    }
}
