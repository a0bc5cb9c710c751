//! Going from the version that runs to another, with no gap.

use std::sync::Arc;

use bpfapp_api::{Bytecode, Fault};

use super::{App, links::OnFailure, targets::Attachment};
use crate::{
    context::Context,
    jobs::Cause,
    store::Record,
    version::{Build, Version, retire},
};

impl App {
    /// Makes `record` run, or changes nothing. With `strict`, even a first version must attach.
    pub(super) fn install(
        &mut self,
        record: &Record,
        bytecode: &Bytecode,
        strict: bool,
        cause: Cause,
    ) -> Result<(), Fault> {
        let Context { store, pins, workers, board, hooks, .. } = &*self.context.clone();
        if self
            .current()
            .is_some_and(|version| !version.certain && version.was_built_from(record.digest))
        {
            // The store had lost the record of what runs, and here it is again.
            store.put(record, bytecode)?;
            if let Ok(Some(version)) =
                Version::adopt(&self.name, pins.current(&self.name), store, &[])
            {
                self.report().version = Some(Arc::new(version));
                self.relink(cause);
            }
        }
        let current = self.current();
        if current
            .as_ref()
            .is_some_and(|version| version.record.digest == record.digest && version.is_whole())
        {
            // Puts back what the store may have lost.
            self.trouble = self.trouble.take().or(store.put(record, bytecode).err());
            return Ok(());
        }
        let build =
            Build::plan(record, bytecode, current.as_deref(), cause.has(Cause::REVERT), store)?;
        if build.loads_programs() {
            let mut report = self.report();
            (report.loading, report.off) = (true, None);
            // A retry still shows why the last attempt failed.
            report.fault.take_if(|_| cause.has(Cause::FILES));
            drop(report);
            board.show(&self.entry);
            board.observe(&self.entry, hooks);
        }
        store.put(record, bytecode)?;
        let staged = build.stage(pins.staging(&self.name), store, workers)?;
        self.switch(&staged, strict, cause)
    }

    /// Moves the links to `staged` and commits it, or moves them back. Either way the staging
    /// directory is gone afterwards.
    pub(super) fn switch(
        &mut self,
        staged: &Version,
        strict: bool,
        cause: Cause,
    ) -> Result<(), Fault> {
        let Context { store, pins, units, .. } = &*self.context.clone();
        let old = self.current();
        let can_go_back = old.as_ref().map_or(strict, |old| old.is_whole());
        let mut report = self.report();
        report.switching = true;
        let failing = report.failed_links().map(|link| (link.label.clone(), link.hook)).collect();
        let on_failure = if can_go_back { OnFailure::Stop(failing) } else { OnFailure::GoOn };
        drop(report);

        let _old_chains = self.links.hold_chains();
        let mut wanted = self.links.resolve(staged, cause);
        let committed =
            (self.links.attach(staged, old.as_deref(), &mut wanted, &on_failure, cause))
                .and_then(|()| {
                    match old.is_some() && !wanted.attachments.iter().all(Attachment::is_met) {
                        // The units that depend on it go before its old links do.
                        true => units.stop(&self.name),
                        false => Ok(()),
                    }
                })
                .and_then(|()| {
                    old.as_ref().map_or(Ok(()), |old| staged.write_changed_globals(old, store))
                })
                .and_then(|()| {
                    let committed = staged.commit(pins.current(&self.name));
                    committed
                        .map_err(|error| Fault::new(format!("cannot commit: {error}")).passing())
                });
        let outcome = match committed {
            Ok(version) => {
                self.trouble = self.links.release_unwanted(&version, &wanted, false).err();
                self.publish(Arc::new(version), wanted.attachments);
                Ok(())
            }
            Err(fault) => {
                match old {
                    Some(_) => self.relink(cause),
                    None => self.trouble = self.links.release_all().err(),
                }
                Err(fault)
            }
        };
        if let Err(error) = retire(&pins.staging(&self.name)) {
            tracing::warn!("cannot unload the version that has been replaced: {error}");
        }
        outcome
    }

    /// Attaches the version that runs to the targets that there are now, and to no others.
    pub(super) fn relink(&mut self, cause: Cause) {
        let Some(version) = self.current().filter(|version| version.certain) else {
            return;
        };
        self.report().switching = true;
        let mut wanted = self.links.resolve(&version, cause);
        let attached = self.links.attach(&version, None, &mut wanted, &OnFailure::GoOn, cause);
        let held = self.links.hooks_held();
        let released = self.links.release_unwanted(&version, &wanted, true);
        self.trouble = self.trouble.take().or(attached.and(released).err());
        // An interface that has moved to another namespace still had our link from the old one.
        let freed_a_hook = self.links.hooks_held() < held;
        if freed_a_hook && wanted.attachments.iter().any(Attachment::has_failed) {
            return self.relink(cause);
        }
        self.publish(version, wanted.attachments);
    }

    /// Puts back the pins of the version that runs.
    pub(super) fn mend(&mut self) {
        let Some(version) = self.current() else {
            return;
        };
        match version.mend(&self.context.store) {
            Ok(mended) => self.report().version = Some(Arc::new(mended)),
            Err(error) => {
                self.trouble = Some(Fault::new(format!("cannot restore a pin: {error}")).passing())
            }
        }
    }

    fn publish(&self, version: Arc<Version>, attachments: Vec<Attachment>) {
        let mut report = self.report();
        (report.version, report.attachments) = (Some(version), attachments);
        (report.switching, report.unchecked) = (false, false);
    }
}
