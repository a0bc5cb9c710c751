//! One application. A pass takes the kernel to what its files and its targets call for.
//!
//! Passes block, each on its own thread, so that an application waits only for its own work.

mod aftermath;
mod apply;
mod conclude;
mod control;
mod converge;
mod files;
pub mod first_aid;
mod interfaces;
mod links;
mod pulling;
mod report;
mod retry;
mod starts;
mod submission;
mod switch;
mod targets;
mod way_back;

use std::{sync::Arc, time::Instant};

use aftermath::Undo;
use bpfapp_api::{Fault, Name, bus::Error};
pub use control::no_such_application;
use files::{Desired, Files};
use links::Links;
use parking_lot::MutexGuard;
pub use report::{Observed, Report};
use retry::Retry;
pub use submission::{Call, owners_of_copies};
use way_back::Trial;

use crate::{
    board::Entry,
    context::Context,
    hooks::{HookId, Member},
    jobs::{Answer, Cause, Task},
    pending::Ticket,
    store::RefusedLink,
    version::Version,
    watch::{Owner, Routes},
};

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
    /// The refusal is only that the registry has not said whether it has a later version.
    is_unconfirmed: bool,
    /// The link that the declared version failed on before this daemon started.
    refused_link: Option<RefusedLink>,
    /// What else went wrong in the last pass. All of it is tried again.
    trouble: Option<Fault>,
    to_undo: Undo,
    /// As the last pass left it.
    enforced: bool,
    /// The ids of our maps as their users last heard of them, or none if we were switched off.
    told_maps: Option<Option<Vec<u32>>>,
    trial: Option<Trial>,
    pull: Option<pulling::Attempt>,
    /// `unload --all` has unloaded it.
    suspended: bool,
    retry: Option<Retry>,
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
            is_unconfirmed: false,
            refused_link: None,
            trouble: None,
            to_undo: Undo::default(),
            enforced: false,
            told_maps: None,
            trial: None,
            pull: None,
            suspended: false,
            retry: None,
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
        let retry = self.retry.filter(|retry| !retry.by_audit).map(|retry| retry.at);
        // One that is overdue could not be reverted, and is retried like any trouble.
        let trial = self.trial.as_ref().filter(|_| self.trouble.is_none()).map(Trial::due);
        [retry, trial, self.files.due(), self.links.due()].into_iter().flatten().min()
    }

    /// Whether nothing is left of it.
    pub fn is_gone(&self) -> bool {
        matches!(self.desired, Some(Desired::Gone) | None)
            && self.current().is_none()
            && self.links.hooks_held() == 0
            && self.trouble.is_none()
            && self.trial.is_none()
            && self.files.due().is_none()
    }

    fn report(&self) -> MutexGuard<'_, Report> {
        self.entry.report.lock()
    }

    fn current(&self) -> Option<Arc<Version>> {
        self.entry.version()
    }

    fn pass(&mut self, cause: Cause) {
        let is_due = |at: Instant| cause.has(Cause::TIMER) && at <= Instant::now();
        let retrying = self.retry.is_some_and(|retry| is_due(retry.at));
        let unreadable =
            matches!(&self.desired, Some(Desired::Broken(fault)) if fault.is_transient);
        let is_worth_trying =
            |fault: &Fault| (retrying && fault.is_transient) || cause.has(Cause::AWAITED);
        let mut fresh = self.refusal.as_ref().is_some_and(is_worth_trying);
        let read = cause.has(Cause::FILES)
            || (fresh && matches!(self.desired, Some(Desired::Met)))
            || self.desired.is_none()
            || self.files.due().is_some_and(is_due)
            || (retrying && unreadable && self.context.settings().watch);
        if cause.has(Cause::FILES) {
            self.retry = None;
        }
        let unsettled = self.trouble.is_some() || self.to_adopt.is_some();
        self.suspended &= !cause.has(Cause::RESUME);
        if !self.take_stock(cause) {
            return;
        }
        if self.revert_if_overdue() {
            return self.relink(cause);
        }
        if read {
            // With nothing running, there is nothing that a moment's absence could harm.
            let at_once =
                cause.has(Cause::REFRESH) || (self.desired.is_none() && self.current().is_none());
            if let Some(desired) = self.files.read(&self.name, &self.context, at_once) {
                (self.desired, fresh) = (Some(desired), true);
            }
        }
        if !self.is_wanted() {
            return self.unload();
        }
        self.renew_pull(cause, retrying);
        if unsettled || cause.has(Cause::TARGETS) || cause.has(Cause::TIMER) {
            self.relink(cause);
            self.retire_staged();
        }
        if fresh { self.converge_on_files(cause) } else { self.fall_back(cause) }
    }

    fn is_wanted(&self) -> bool {
        !matches!(self.desired, Some(Desired::Gone)) && self.reason_to_be_off().is_none()
    }

    fn reason_to_be_off(&self) -> Option<String> {
        match &self.desired {
            Some(Desired::Off(reason)) => Some(reason.clone()),
            _ if self.context.is_disabled_at_boot(&self.name) => {
                Some("disabled by bpfapp.disable on the kernel command line".into())
            }
            _ if self.suspended => Some("unloaded until the next `bpfappctl reload`".into()),
            _ => None,
        }
    }

    /// Tells systemd what the last pass has left. A link that the pass put back was never missed.
    pub fn update_unit(&self) {
        if self.to_adopt.is_none() {
            self.context.units.set_enforced(&self.name, self.enforced);
        }
        if self.is_gone() {
            self.context.units.forget(&self.name);
        }
    }

    /// Brings our knowledge of the pins up to date. Returns false if it is not yet known what runs.
    fn take_stock(&mut self, cause: Cause) -> bool {
        self.trouble = self.undo_writes().err();
        if let Some(members) = self.to_adopt.clone()
            && let Err(error) = self.adopt(&members, cause)
        {
            self.trouble = Some(Fault::new(format!("cannot read what runs: {error}")).transient());
            return false;
        }
        self.mend();
        true
    }
}
