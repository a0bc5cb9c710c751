//! What a refused or replaced version leaves behind, in this pass or across a crash or a boot.

use std::collections::BTreeSet;

use bpfapp_api::Fault;

use super::{
    App,
    targets::{Attachment, State, Wanted},
};
use crate::{
    jobs::Cause,
    store::{RefusedLink, Store},
    version::{EntryEdits, Version, retire_unless_running},
};

type Rewrite = fn(&Version, &Version, &Store) -> Result<(), Fault>;

/// What a switch has written to the maps that the old version uses too.
#[derive(Default)]
pub struct Writes {
    pub entries: EntryEdits,
    pub globals: bool,
}

/// What refused versions have written, until it has been taken back.
#[derive(Default)]
pub struct Undo {
    logged: EntryEdits,
    /// What these wrote is in no log, so the declarations of the version that runs are written again.
    entries_of: Option<Box<Version>>,
    globals_of: Option<Box<Version>>,
}

impl App {
    /// Puts the links and the maps back as they were before the switch to `staged`.
    pub(super) fn take_back(&mut self, staged: &Version, writes: Writes, cause: Cause) {
        match self.current() {
            Some(_) => self.relink(cause),
            None => self.trouble = self.links.release_all().err(),
        }
        self.to_undo.logged.append(writes.entries);
        if writes.globals {
            self.to_undo.globals_of = Some(staged.clone().into());
        }
        self.trouble = self.trouble.take().or(self.undo_writes().err());
    }

    /// What fails for a passing cause is left for the next call.
    pub(super) fn undo_writes(&mut self) -> Result<(), Fault> {
        let (current, store) = (self.current(), &self.context.store);
        let rewrite = |refused: &mut Option<Box<Version>>, write: Rewrite| {
            let both = current.as_ref().zip(refused.as_ref());
            let outcome = both.map_or(Ok(()), |(current, refused)| write(current, refused, store));
            refused.take_if(|_| !outcome.as_ref().is_err_and(|fault| fault.is_transient));
            outcome
        };
        (self.to_undo.logged.undo())
            .and(rewrite(&mut self.to_undo.entries_of, Version::write_changed_entries))
            .and(rewrite(&mut self.to_undo.globals_of, Version::write_changed_globals))
    }

    /// Fails while the target that refused `staged` before this daemon started is still to appear.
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
            "it has failed on {link}, and is tried again once that is there\n  \
             `bpfappctl reload` takes it without"
        );
        Err(staged.application().bytecode_origin.fault(message).transient())
    }

    /// Goes on with the switch that an earlier daemon began, and which may have written anything.
    pub(super) fn resume_switch(&mut self, staged: &Version, cause: Cause) {
        if self.switch(staged, false, cause).is_err() {
            self.to_undo.entries_of = Some(staged.clone().into());
            self.to_undo.globals_of = Some(staged.clone().into());
            self.trouble = self.trouble.take().or(self.undo_writes().err());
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
