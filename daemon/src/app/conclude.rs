//! The end of every pass: what is recorded, who is told, and when the next attempt is due.

use std::time::Instant;

use bpfapp_api::status::Status;

use super::{App, files::Desired, retry::Retry};
use crate::{context::Context, jobs::Cause, version::sharing};

impl App {
    /// Ends a pass: records what runs, plans the next attempt and publishes the status.
    pub(super) fn conclude(&mut self) -> Option<Status> {
        let Context { paths, store, board, hooks, .. } = &*self.context.clone();
        if let Some(version) =
            self.current().filter(|version| self.is_wanted() && version.is_whole())
            && !version.record.is_runtime(paths)
            && let Err(fault) = store.set_last_good(&version.record)
        {
            self.trouble = Some(fault);
        }

        if self.refusal.is_none()
            && self.is_wanted()
            && matches!(self.desired, Some(Desired::Defined(_)))
        {
            self.desired = Some(Desired::Met);
        }
        let unlogged =
            self.context.records.follow(&self.name, self.current().as_ref(), &self.context);
        let mut report = self.report();
        (report.loading, report.switching) = (false, false);
        report.fault = self.refusal.clone().or(self.trouble.clone()).or(unlogged.err());
        report.files = self.files.listing.files().cloned().collect();
        report.hidden.clone_from(&self.files.listing.hidden);
        report.off = self.reason_to_be_off();
        report.trial = self.trial.clone();
        drop(report);
        let status = if self.is_gone() {
            board.hide(&self.entry);
            None
        } else {
            board.show(&self.entry);
            Some(board.observe(&self.entry, hooks))
        };
        self.enforced = status.as_ref().is_some_and(|observed| observed.status.enforced);
        // A link that was lost during the pass sends no event.
        self.plan_retry(status.as_ref().is_some_and(|observed| observed.drifted));
        self.tell_sharers();
        self.unreported.clear();
        status.map(|observed| observed.status)
    }

    /// Wakes the applications that use our maps, or that use the same owner's, if ours have changed.
    fn tell_sharers(&mut self) {
        let version = self.current();
        let ids = version.iter().flat_map(|version| version.maps.values().map(|map| map.id));
        let maps = Some(ids.collect()).filter(|_| self.is_wanted());
        if self.told_maps.replace(maps.clone()) == Some(maps) {
            return;
        }
        let options = version.iter().flat_map(|version| version.application().maps.values());
        let owners =
            options.filter_map(|options| Some(&options.from.as_ref()?.owner)).chain([&self.name]);
        let users = owners.flat_map(|owner| {
            // If it cannot be told who they are, anyone may be.
            let everyone = |_| self.context.board.all().iter().map(|it| it.name.clone()).collect();
            sharing::users_of(owner, &self.context.pins).unwrap_or_else(everyone)
        });
        for user in
            users.filter(|user| *user != self.name && self.context.board.get(user).is_some())
        {
            self.context.jobs.wake(&user, Cause::AWAITED);
        }
    }

    fn plan_retry(&mut self, drifted: bool) {
        let next = Retry::after(self.retry, Instant::now());
        let is_transient =
            drifted || self.refusal.iter().chain(&self.trouble).any(|fault| fault.is_transient);
        let links_fail = self.report().failed_links().next().is_some();
        // The audit takes over the links that keep failing.
        let by_audit = !is_transient && next.is_as_rare_as(self.context.settings().audit_interval);
        self.retry = (is_transient || links_fail).then_some(Retry { by_audit, ..next });
    }
}
