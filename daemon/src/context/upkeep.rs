//! What is done between passes: keeping the statuses true, and tidying up.

use std::{sync::Arc, thread, time::Duration};

use bpfapp_api::status::Status;

use super::Context;
use crate::{board::Entry, jobs::Cause, sys};

/// How long a status waits to take in what happened just before it was asked for.
const STATUS_PATIENCE: Duration = Duration::from_millis(250);

/// So many statuses are worth a thread of their own.
const STATUSES_FOR_A_THREAD: usize = 32;

impl Context {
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

    pub fn observe_all(&self, entries: &[Arc<Entry>]) -> Vec<Status> {
        let observe =
            |share: &[Arc<Entry>]| share.iter().map(|it| self.observe(it)).collect::<Vec<_>>();
        let size = entries.len().div_ceil(self.workers.processors).max(STATUSES_FOR_A_THREAD);
        let (ours, others) = entries.split_at(size.min(entries.len()));
        thread::scope(|scope| {
            let start =
                |share| (share, thread::Builder::new().spawn_scoped(scope, move || observe(share)));
            let helpers = Vec::from_iter(others.chunks(size).map(start));
            let mut statuses = observe(ours);
            for (share, helper) in helpers {
                let observed = helper.ok().and_then(|helper| helper.join().ok());
                statuses.extend(observed.unwrap_or_else(|| observe(share)));
            }
            statuses
        })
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
