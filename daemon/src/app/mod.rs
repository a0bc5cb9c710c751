//! One application. A pass takes the kernel to what its files and its targets call for.
//!
//! Passes block, each on its own thread, so that an application waits only for its own work.

mod control;
mod files;
pub mod first_aid;
mod interfaces;
mod links;
mod report;
mod switch;
mod targets;

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use bpfapp_api::{Application, Bytecode, Fault, Name, bus::Error, status::Status};
pub use control::no_such_application;
use files::{Desired, Files};
use links::Links;
use parking_lot::MutexGuard;
pub use report::{Observed, Report};

use crate::{
    board::Entry,
    context::Context,
    disk::exclude_writers,
    hooks::{HookId, Member},
    jobs::{Answer, Cause, Task},
    pending::Ticket,
    store::Record,
    version::{Version, retire},
    watch::{Owner, Routes},
};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

pub struct App {
    name: Name,
    context: Arc<Context>,
    pub entry: Arc<Entry>,
    links: Links,
    files: Files,
    /// `None` until the files have been read.
    desired: Option<Desired>,
    /// Our members of the hooks that an earlier daemon left, until all that it left is taken over.
    to_adopt: Option<Vec<Member>>,
    /// Why the declared version does not run.
    refusal: Option<Fault>,
    /// What else went wrong in the last pass. All of it is tried again.
    trouble: Option<Fault>,
    /// The time of the next attempt, and the pause before it.
    retry: Option<(Instant, Duration)>,
    /// The attempts need no timer of their own.
    retry_by_audit: bool,
    unreported: Vec<Ticket>,
}

impl App {
    pub fn new(name: Name, context: Arc<Context>, hooks: Vec<(HookId, Member)>) -> Self {
        Self {
            entry: Entry::new(name.clone()),
            links: Links::new(name.clone(), context.clone(), &hooks),
            name,
            context,
            files: Files::default(),
            desired: None,
            to_adopt: Some(hooks.into_iter().map(|(_, member)| member).collect()),
            refusal: None,
            trouble: None,
            retry: None,
            retry_by_audit: false,
            unreported: Vec::new(),
        }
    }

    /// Lists the application before its first pass, so that nobody takes it for absent.
    pub fn announce(&self) {
        self.report().loading = true;
        self.context.board.show(&self.entry);
    }

    /// Overrides without a drop-in are of no interest.
    pub fn stop_following(&self) {
        self.context.watcher.follow(&Owner::Files(self.name.clone()), Routes::default());
    }

    pub fn run(&mut self, task: Task, arrival: Ticket, unreported: Vec<Ticket>) -> Answer {
        let _span = tracing::info_span!("application", bpfapp = %self.name).entered();
        (self.links.arrival, self.unreported) = (Some(arrival), unreported);
        self.entry.first_aid.lock().open = true;
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| match task {
            Task::Pass(cause) => {
                self.pass(cause);
                Ok(())
            }
            Task::Control(control) => self.control(control),
        }));
        let outcome = outcome.unwrap_or_else(|_| {
            let message = "bpfappd has a bug; its log says where";
            self.refusal = Some(Fault::new(message));
            Err(Error::Failed(message.into()))
        });
        self.links.arrival = None;
        let claimed = std::mem::take(&mut *self.entry.first_aid.lock()).claimed;
        if !claimed.is_empty() {
            self.links.note_claimed(claimed);
            self.context.jobs.wake(&self.name, Cause::TARGETS);
        }
        let status = self.conclude();
        outcome.map(|()| status)
    }

    /// When the application wants its next pass, if nothing happens before.
    pub fn due(&self) -> Option<Instant> {
        let retry = self.retry.filter(|_| !self.retry_by_audit).map(|(at, _)| at);
        [retry, self.files.due(), self.links.due()].into_iter().flatten().min()
    }

    /// Whether nothing is left of it.
    pub fn is_gone(&self) -> bool {
        matches!(self.desired, Some(Desired::Gone) | None)
            && self.current().is_none()
            && self.links.hooks_held() == 0
            && self.trouble.is_none()
            && self.files.due().is_none()
    }

    fn report(&self) -> MutexGuard<'_, Report> {
        self.entry.report.lock()
    }

    fn current(&self) -> Option<Arc<Version>> {
        self.report().version.clone()
    }

    fn pass(&mut self, cause: Cause) {
        let is_due = |at: Instant| cause.has(Cause::TIMER) && at <= Instant::now();
        let retrying = self.retry.is_some_and(|(at, _)| is_due(at));
        let unreadable = matches!(&self.desired, Some(Desired::Broken(fault)) if fault.can_pass);
        let read = cause.has(Cause::FILES)
            || self.desired.is_none()
            || self.files.due().is_some_and(is_due)
            || (retrying && unreadable && self.context.settings().watch);
        if cause.has(Cause::FILES) {
            self.retry = None;
        }
        let unsettled = self.trouble.is_some() || self.to_adopt.is_some();
        if !self.take_stock(cause) {
            return;
        }
        let mut fresh = retrying && self.refusal.as_ref().is_some_and(|fault| fault.can_pass);
        if read {
            // With nothing running, there is nothing that a moment's absence could harm.
            let at_once =
                cause.has(Cause::RELOAD) || (self.desired.is_none() && self.current().is_none());
            if let Some(desired) = self.files.read(&self.name, &self.context, at_once) {
                (self.desired, fresh) = (Some(desired), true);
            }
        }
        if !self.is_wanted() {
            return self.unload();
        }
        if unsettled || cause.has(Cause::TARGETS) || cause.has(Cause::TIMER) {
            self.relink(cause);
        }
        self.converge(fresh, cause);
    }

    fn is_wanted(&self) -> bool {
        !matches!(self.desired, Some(Desired::Gone | Desired::Off(_)))
    }

    /// Brings our knowledge of the pins up to date. Returns false if it is not yet known what runs.
    fn take_stock(&mut self, cause: Cause) -> bool {
        self.trouble = None;
        if let Some(members) = self.to_adopt.clone()
            && let Err(error) = self.adopt(&members, cause)
        {
            self.trouble = Some(Fault::new(format!("cannot read what runs: {error}")).passing());
            return false;
        }
        self.mend();
        true
    }

    fn adopt(&mut self, members: &[Member], cause: Cause) -> io::Result<()> {
        let Context { pins, store, paths, .. } = &*self.context.clone();
        let staging = pins.staging(&self.name);
        // The hooks of a first version that was never committed are not the remains of another.
        let members = if Version::generation_in(&staging).is_some() { &[] } else { members };
        let current = Version::adopt(&self.name, pins.current(&self.name), store, members)?;
        let is_newer =
            Version::generation_in(&staging) > Some(current.as_ref().map_or(0, |v| v.generation));
        let staged =
            if is_newer { Version::adopt(&self.name, staging.clone(), store, &[])? } else { None };

        // Files under /run have rightly gone if nothing runs: the machine has been restarted.
        let record = current.as_ref().map(|version| version.record.clone());
        let files = record.or_else(|| store.last_good(&self.name).ok());
        let files = files.iter().flat_map(|record| record.application.files.clone());
        self.files = Files::made_of(
            files.filter(|file| current.is_some() || !file.starts_with(paths.runtime())),
        );
        let mut report = self.report();
        (report.loading, report.unchecked) = (true, true);
        report.version = current.map(Arc::new);
        drop(report);
        self.to_adopt = None;

        // Some hooks may run the staged version already, so it is finished if it can be.
        match staged.filter(Version::is_whole) {
            Some(staged) => drop(self.switch(&staged, false, cause)),
            None if is_newer => self.relink(cause),
            None => {}
        }
        self.finish_interrupted_apply();
        retire(&staging)
    }

    /// With `fresh`, the declared version is tried even if it has failed before.
    fn converge(&mut self, fresh: bool, cause: Cause) {
        if !fresh {
            return self.fall_back(cause);
        }
        // A change that was refused before a reboot is refused after it.
        let has_fallback =
            self.current().is_none() && self.context.store.last_good(&self.name).is_ok();
        self.refusal = self.install_declared(has_fallback, cause).err();
        let refused = self.refusal.is_some();
        self.fall_back(cause);
        // What fails under the last good version too is no reason to refuse the declared one.
        let no_better = self.current().is_none() || self.report().failed_links().next().is_some();
        if has_fallback && refused && no_better {
            self.refusal = self.install_declared(false, cause).err();
        }
    }

    /// With `strict`, a version other than the last good one must attach everywhere.
    fn install_declared(&mut self, strict: bool, cause: Cause) -> Result<(), Fault> {
        let bytecode = match &self.desired {
            Some(Desired::Defined(definition)) => (definition.bytecode())
                .and_then(|at| Bytecode::read(at, exclude_writers))
                .map(|bytecode| (definition, bytecode)),
            Some(Desired::Broken(fault)) => Err(fault.clone()),
            _ => return Ok(()),
        };
        self.report().desired_bytecode =
            bytecode.as_ref().ok().map(|(_, bytecode)| bytecode.digest);
        let (definition, bytecode) = bytecode?;
        let record = Record::new(Application::bind(definition, &bytecode)?)?;
        let is_last_good = || {
            self.context.store.last_good(&self.name).is_ok_and(|good| good.digest == record.digest)
        };
        self.install(&record, &bytecode, strict && !is_last_good(), cause)
    }

    /// Loads the last good version if no whole one runs.
    fn fall_back(&mut self, cause: Cause) {
        let store = &self.context.store;
        let record = match self.current() {
            Some(version) if version.is_whole() => return,
            Some(version) if version.certain => Some(version.record.clone()),
            _ => store.last_good(&self.name).ok(),
        };
        let Some(record) = record else { return };
        let bytecode = store.bytecode(record.application.bytecode);
        if let Err(fault) =
            bytecode.and_then(|bytecode| self.install(&record, &bytecode, false, cause))
        {
            // The declared version may still be had from its own files.
            self.refusal.get_or_insert(fault.clone().passing());
            self.trouble = Some(fault).filter(|fault| fault.can_pass);
        }
    }

    fn unload(&mut self) {
        self.refusal = None;
        self.report().switching = true;
        let Context { pins, store, .. } = &*self.context.clone();
        let unloaded = self.links.release_all().and_then(|()| {
            let retired = retire(&pins.current(&self.name));
            retired.map_err(|error| Fault::new(format!("cannot unload: {error}")).passing())
        });
        if unloaded.is_ok() {
            *self.report() = Report::default();
        }
        // With a last good version, a broken file would switch a disabled application on.
        self.trouble = unloaded.and_then(|()| store.forget(&self.name)).err();
    }

    /// Ends a pass: records what runs, plans the next attempt and publishes the status.
    fn conclude(&mut self) -> Option<Status> {
        let Context { paths, store, board, hooks, .. } = &*self.context.clone();
        if let Some(version) = self.current().filter(|version| self.is_wanted() && version.is_whole())
            // What `apply --runtime` wrote must not outlive the boot.
            && !version.application().files.iter().any(|file| file.starts_with(paths.control(true)))
            && let Err(fault) = store.set_last_good(&version.record)
        {
            self.trouble = Some(fault);
        }
        self.plan_retry();

        let mut report = self.report();
        (report.loading, report.switching) = (false, false);
        report.fault = self.refusal.clone().or(self.trouble.clone());
        report.files = self.files.listing.files().cloned().collect();
        report.hidden.clone_from(&self.files.listing.hidden);
        report.off = match &self.desired {
            Some(Desired::Off(reason)) => Some(reason.clone()),
            _ => None,
        };
        drop(report);
        let status = if self.is_gone() {
            board.hide(&self.entry);
            None
        } else {
            board.show(&self.entry);
            Some(board.observe(&self.entry, hooks))
        };
        // A link was lost during the pass, and no event will say so.
        if status.as_ref().is_some_and(|observed| observed.drifted) && self.retry.is_none() {
            (self.retry, self.retry_by_audit) =
                (Some((Instant::now() + FIRST_RETRY, FIRST_RETRY)), false);
        }
        self.unreported.clear();
        status.map(|observed| observed.status)
    }

    fn plan_retry(&mut self) {
        let now = Instant::now();
        let next = match self.retry {
            Some((at, pause)) if at > now => (at, pause),
            Some((_, pause)) => {
                (now + (pause * 2).min(LONGEST_RETRY), (pause * 2).min(LONGEST_RETRY))
            }
            None => (now + FIRST_RETRY, FIRST_RETRY),
        };
        let can_pass = self.refusal.iter().chain(&self.trouble).any(|fault| fault.can_pass);
        // Once the pauses are that long, the audit takes over the links that keep failing.
        let links_fail = self.report().failed_links().next().is_some();
        self.retry = Some(next).filter(|_| can_pass || links_fail);
        self.retry_by_audit =
            !can_pass && next.1 >= self.context.settings().audit_interval.min(LONGEST_RETRY);
    }
}
