//! Going from the version that runs to another, with no gap.

use std::sync::Arc;

use bpfapp_api::Fault;

use super::{
    App,
    aftermath::{Undo, Writes},
    links::{Excused, OnFailure},
    targets::Attachment,
};
use crate::{
    context::Context,
    jobs::Cause,
    network::Moving,
    store::Candidate,
    version::{Build, Version, sharing},
};

impl App {
    /// Makes `candidate` run, or changes nothing. With `strict`, even a first version must attach.
    pub(super) fn install(
        &mut self,
        candidate: &Candidate,
        strict: bool,
        cause: Cause,
    ) -> Result<(), Fault> {
        self.install_and_save(candidate, strict, cause, &|| Ok(()))
    }

    /// The same, but on the way to a success `save` is called, before anything runs.
    pub(super) fn install_and_save(
        &mut self,
        candidate: &Candidate,
        strict: bool,
        cause: Cause,
        save: &dyn Fn() -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let context = &*self.context.clone();
        let (Context { store, pins, workers, board, .. }, record) = (context, &candidate.record);
        if self
            .current()
            .is_some_and(|version| !version.certain && version.was_built_from(record.digest))
        {
            // The store had lost the record of what runs, and here it is again.
            store.put(candidate)?;
            if let Ok(Some(version)) =
                Version::adopt(&self.name, pins.current(&self.name), store, &[])
            {
                self.report().version = Some(Arc::new(version));
                self.relink(cause);
            }
        }
        let current = self.current();
        if let Some(version) =
            current.as_ref().filter(|version| version.record.digest == record.digest)
            && version.is_whole()
            && !sharing::is_outdated(version, context)
        {
            save()?;
            // Puts back what the store, or a map, may have lost.
            self.trouble = self.trouble.take().or(store.put(candidate).err());
            return if cause.has(Cause::RELOAD) { version.restore_entries(store) } else { Ok(()) };
        }
        let build = Build::plan(candidate, current.as_deref(), cause.has(Cause::REVERT), context)?;
        if build.loads_programs() {
            let mut report = self.report();
            (report.loading, report.off) = (true, None);
            // A retry still shows why the last attempt failed.
            report.fault.take_if(|_| cause.has(Cause::FILES));
            drop(report);
            board.show(&self.entry);
        }
        let save = || save().and_then(|()| store.put(candidate));
        let staged = build.stage(pins.staging(&self.name), store, workers, save)?;
        self.switch(&staged, strict, cause)
    }

    /// Moves the links to `staged` and commits it, or moves them back. Either way the other
    /// version is unloaded.
    pub(super) fn switch(
        &mut self,
        staged: &Version,
        strict: bool,
        cause: Cause,
    ) -> Result<(), Fault> {
        let Context { store, pins, units, .. } = &*self.context.clone();
        let old = self.current();
        // A link that fails is no reason to stay with a version that is being taken back.
        let reverting = cause.has(Cause::REVERT);
        let can_go_back = !reverting && old.as_ref().map_or(strict, |old| old.is_whole());
        let mut report = self.report();
        report.switching = true;
        let failing = report.failed_links().map(|link| (link.label.clone(), link.hook)).collect();
        let on_failure = match can_go_back {
            true => OnFailure::Stop(Excused::new(failing, &report.attachments)),
            false => OnFailure::GoOn,
        };
        drop(report);

        let _old_chains = self.links.hold_chains();
        // Only the version that runs can stay on the old primary interface if the new one refuses it.
        let mut wanted = self.links.resolve(staged, Moving::Never);
        let mut writes = Writes::default();
        let mut try_to_commit = || {
            // What a refused version has left must not be taken back later, over this one's values.
            let may_go_on = reverting || cause.has(Cause::FORCE);
            self.undo_writes().or_else(|fault| if may_go_on { Ok(()) } else { Err(fault) })?;
            if can_go_back && !cause.has(Cause::RELOAD) {
                self.await_refused_link(staged, &wanted)?;
            }
            let has_users = pins.users(&self.name).exists();
            writes.entries.add(staged, old.as_deref(), has_users, reverting, store)?;
            self.links.attach(staged, old.as_deref(), &mut wanted, &on_failure, cause)?;
            if let Some(old) = &old {
                // The units that depend on it go before its old links do.
                if !wanted.attachments.iter().all(Attachment::is_met) {
                    units.stop(&self.name)?;
                }
                writes.entries.prune()?;
                writes.globals = true;
                staged.write_changed_globals(old, store)?;
            }
            let committed = staged.commit(pins.current(&self.name));
            committed.map_err(|error| Fault::new(format!("cannot commit: {error}")).transient())
        };
        let committed = try_to_commit();
        let outcome = match committed {
            Ok(version) => {
                self.trouble = self.links.release_unwanted(&version, &wanted, false).err();
                self.publish(Arc::new(version), wanted.attachments);
                self.refused_link.take_if(|refused| refused.record == staged.record.digest);
                self.to_undo = Undo::default();
                if self.links.has_primary_to_move() {
                    self.relink(cause);
                }
                Ok(())
            }
            Err(fault) => {
                self.take_back(staged, writes, cause);
                Err(fault)
            }
        };
        self.retire_staged();
        outcome
    }

    /// Attaches the version that runs to the targets that there are now, and to no others.
    pub(super) fn relink(&mut self, cause: Cause) {
        let Some(version) = self.current().filter(|version| version.certain) else {
            return;
        };
        self.report().switching = true;
        let moving = if cause.has(Cause::RELOAD) { Moving::AtOnce } else { Moving::OnceSteady };
        let mut wanted = self.links.resolve(&version, moving);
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
        let Some(version) = self.current().filter(|version| version.lost_pin().is_some()) else {
            return;
        };
        match version.mend(&self.context.store) {
            Ok(mended) => self.report().version = Some(Arc::new(mended)),
            Err(error) => {
                self.trouble =
                    Some(Fault::new(format!("cannot restore a pin: {error}")).transient())
            }
        }
    }

    fn publish(&self, version: Arc<Version>, mut attachments: Vec<Attachment>) {
        attachments.shrink_to_fit();
        let mut report = self.report();
        (report.version, report.attachments) = (Some(version), attachments);
        (report.switching, report.unchecked) = (false, false);
    }
}
