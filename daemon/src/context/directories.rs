//! The drop-in directories as a whole: which applications they hold, and whom their events concern.

use std::collections::BTreeSet;

use bpfapp_api::{Fault, Name, list_names};
use tracing::warn;

use super::Context;
use crate::{
    jobs::Cause,
    pending::Ticket,
    watch::{Owner, Routes},
};

impl Context {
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
    pub(super) fn follow_directories(&self) -> bool {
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
}
