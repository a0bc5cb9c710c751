//! What a refused or replaced version leaves behind, in this pass or across a crash or a boot.

use std::collections::BTreeSet;

use bpfapp_api::Fault;

use super::{
    App,
    targets::{Attachment, State, Wanted},
};
use crate::{
    jobs::Cause,
    store::RefusedLink,
    version::{EntryEdits, Version, retire_unless_running},
};

/// What a switch has written to the maps that the old version uses too.
#[derive(Default)]
pub struct Writes {
    pub entries: EntryEdits,
    pub globals: bool,
}

impl App {
    /// Puts the links and the maps back as they were before the switch to `staged`.
    pub(super) fn take_back(&mut self, staged: &Version, writes: Writes, cause: Cause) {
        let old = self.current();
        match old {
            Some(_) => self.relink(cause),
            None => self.trouble = self.links.release_all().err(),
        }
        self.to_undo.append(writes.entries);
        let old = old.filter(|_| writes.globals);
        let reset =
            old.map_or(Ok(()), |old| old.write_changed_globals(staged, &self.context.store));
        self.trouble = self.trouble.take().or(self.to_undo.undo().and(reset).err());
    }

    /// Fails while the target that refused `staged` before the boot is still to appear.
    pub(super) fn await_refused_link(
        &self,
        staged: &Version,
        wanted: &Wanted,
    ) -> Result<(), Fault> {
        let Some(RefusedLink { record, link }) = &self.refused_link else { return Ok(()) };
        let is_there =
            |it: &Attachment| it.label == *link && !matches!(it.state, State::NoTarget(_));
        if *record != staged.record.digest || wanted.attachments.iter().any(is_there) {
            return Ok(());
        }
        let message = format!(
            "it failed on {link} before the boot, and is tried again once that is there\n  \
             `bpfappctl reload` takes it without"
        );
        Err(staged.application().bytecode_origin.fault(message).transient())
    }

    /// Goes on with the switch that an earlier daemon began. What that one had written is in no log, so
    /// after a refusal the old declarations are written again.
    pub(super) fn resume_switch(&mut self, staged: &Version, cause: Cause) {
        if self.switch(staged, false, cause).is_err()
            && let Some(old) = self.current()
        {
            let (store, mut edits) = (&self.context.store, EntryEdits::default());
            let undone = (edits.add(&old, Some(staged), false, true, store))
                .and_then(|()| edits.prune())
                .and_then(|()| old.write_changed_globals(staged, store));
            self.trouble = self.trouble.take().or(undone.err());
        }
    }

    /// Unloads the version that has been replaced or refused.
    pub(super) fn retire_staged(&mut self) {
        let (running, pins) = (self.programs_left_on_hooks(), &self.context.pins);
        // After other trouble, it may have links that have yet to be moved.
        if self.trouble.is_some() && running.is_empty() {
            return;
        }
        let fault = retire_unless_running(&self.name, pins, &running).err().map(|error| {
            Fault::new(format!("cannot unload the version that is not in use: {error}")).transient()
        });
        self.trouble = self.trouble.take().or(fault);
    }

    /// The programs of other versions that are still members, since a hook has refused a change.
    fn programs_left_on_hooks(&self) -> BTreeSet<u32> {
        if self.trouble.is_none() && self.report().failed_links().next().is_none() {
            return BTreeSet::new();
        }
        let mut members = self.links.programs_on_hooks();
        for loaded in self.current().iter().flat_map(|version| version.programs.values()) {
            members.remove(&loaded.id);
        }
        members
    }
}
