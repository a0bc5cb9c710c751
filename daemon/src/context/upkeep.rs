//! What is done between passes: keeping the statuses true, and tidying up.

use std::{iter, panic::resume_unwind, sync::Arc, thread, time::Duration};

use bpfapp_api::status::Status;
use parking_lot::Mutex;

use super::Context;
use crate::{board::Entry, heap, jobs::Cause};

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
        // A helper may start late, so no thread has a share of its own.
        let left = Mutex::new(entries.iter().enumerate());
        let observe = || {
            let taken = iter::from_fn(|| left.lock().next());
            Vec::from_iter(taken.map(|(at, entry)| (at, self.observe(entry))))
        };
        let threads = entries.len().div_ceil(STATUSES_FOR_A_THREAD).min(self.workers.processors);
        let mut statuses = thread::scope(|scope| {
            let start = |_| thread::Builder::new().spawn_scoped(scope, observe).ok();
            let helpers = Vec::from_iter((1..threads).filter_map(start));
            let mut statuses = observe();
            for helper in helpers {
                statuses.extend(helper.join().unwrap_or_else(|cause| resume_unwind(cause)));
            }
            statuses
        });
        statuses.sort_by_cached_key(|(at, _)| *at);
        statuses.into_iter().map(|(_, status)| status).collect()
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
        heap::return_free_memory();
    }
}
