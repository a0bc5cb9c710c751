//! Taking back a change that is valid but bad: `rollback`, and `apply --confirm`.

use std::{
    fs,
    path::PathBuf,
    time::{Duration, Instant, SystemTime},
};

use bpfapp_api::{Bytecode, Digest, Fault, Fragment, bus::Error, file::unguarded};
use nix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use tracing::warn;

use super::{
    App,
    apply::unwritable,
    control::refused,
    no_such_application,
    submission::{Submission, object_copy},
};
use crate::{
    disk,
    jobs::Cause,
    store::{Candidate, Record},
};

/// A change that is reverted unless it is confirmed. Its drop-in and this note are under `/run`, so
/// a restart of the daemon keeps the deadline and a reboot reverts.
#[derive(Clone, Serialize, Deserialize)]
pub struct Trial {
    /// Since boot, so that setting the clock does not move it.
    deadline: Duration,
    /// The same in Unix time, to show.
    pub confirm_by: u64,
    /// Once confirmed, the drop-in goes to `/etc`.
    lasting: bool,
    /// The runtime drop-in that it has displaced.
    displaced: Option<String>,
    /// The record of the version that ran before.
    pub before: Option<Digest>,
}

impl Trial {
    pub fn due(&self) -> Instant {
        Instant::now() + self.time_left()
    }

    fn time_left(&self) -> Duration {
        self.deadline.saturating_sub(since_boot())
    }
}

fn since_boot() -> Duration {
    clock_gettime(ClockId::CLOCK_BOOTTIME).map(Duration::from).unwrap_or_default()
}

impl App {
    pub(super) fn start_trial(
        &mut self,
        submission: &Submission<'_>,
        lasting: bool,
        time: Duration,
        cause: Cause,
    ) -> Result<(), Fault> {
        let (earlier, file) = (self.trial.clone(), self.applied_file(true));
        // Nothing that an earlier trial brought has been confirmed, so it is nothing to go back to.
        let (displaced, before) = match &earlier {
            Some(trial) => (trial.displaced.clone(), trial.before),
            None => (
                file.exists().then(|| Fragment::read_text(&file, unguarded)).transpose()?,
                self.current()
                    .filter(|version| version.is_whole())
                    .map(|version| version.record.digest),
            ),
        };
        let trial = || {
            let confirm_by =
                (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() + time).as_secs();
            Trial {
                deadline: since_boot() + time,
                confirm_by,
                lasting,
                displaced: displaced.clone(),
                before,
            }
        };
        self.set_trial(Some(trial()))?;
        let written = self.run_and_write(submission, true, cause).or_else(|fault| {
            self.set_trial(earlier)?;
            self.sweep_objects(true);
            Err(fault)
        })?;
        // The time is for trying it out, not for loading it.
        self.set_trial(Some(trial()))?;
        self.take_in_applied_file(written.runs);
        Ok(())
    }

    pub(super) fn confirm(&mut self) -> Result<(), Error> {
        let name = &self.name;
        let Some(trial) = self.trial.as_ref().filter(|trial| !trial.time_left().is_zero()) else {
            self.listing()?.main.ok_or_else(|| no_such_application(name))?;
            return Err(Error::Refused(format!(
                "{name} has no change to confirm, or its time has run out"
            )));
        };
        let (lasting, file) = (trial.lasting, self.applied_file(true));
        let mut keep = || {
            let text = &Fragment::read_text(&file, unguarded)?;
            let submission = Submission::new(text, &file, &self.context.kernel, |source, path| {
                Bytecode::read(source, path, unguarded).map(Into::into)
            })?;
            self.keep(&submission, lasting, Cause::default())
        };
        keep().map_err(refused)
    }

    pub(super) fn rollback(&mut self) -> Result<(), Error> {
        if self.trial.is_some() {
            return self.revert_trial().map_err(refused);
        }
        let (store, name) = (&self.context.store, &self.name);
        let running =
            self.current().filter(|version| version.certain).map(|version| version.record.clone());
        let (good, previous) = (store.last_good(name).ok(), store.previous(name).ok());
        let earlier: Vec<_> = good.iter().chain(&previous).cloned().collect();
        let Some(present) = running.or(good) else {
            // It is disabled, and with that its last version is forgotten.
            if let Some(previous) = previous {
                return self.go_back_to(&previous, true).map_err(refused);
            }
            self.listing()?.main.ok_or_else(|| no_such_application(name))?;
            return Err(Error::Refused(format!(
                "no version of {name} has run, so there is none to go back to"
            )));
        };
        // If the last change was refused, going back means declaring what still runs.
        let target = match self.refusal {
            Some(_) if !self.is_unconfirmed => Some(present),
            _ => earlier
                .into_iter()
                .find(|record| !record.application.is_same_as(&present.application)),
        };
        let target =
            target.ok_or_else(|| Error::Refused(format!("{name} has no earlier version")))?;
        self.go_back_to(&target, true).map_err(refused)
    }

    /// Declares `record` again, in a drop-in that hides all others.
    fn go_back_to(&mut self, record: &Record, lasting: bool) -> Result<(), Fault> {
        let application = &record.application;
        let store = &self.context.store;
        let bytecode = store.candidate(record.clone())?.bytecode;
        // Its entries go beside its object, where the text looks for them.
        let object = self.applied_file(!lasting).with_file_name(object_copy(&self.name, &bytecode));
        for entries in application.maps.values().filter_map(|map| map.entries.as_ref()) {
            let (file, text) = (
                object.with_file_name(entries.file_name()),
                entries.to_text(&store.declared(entries)?.table),
            );
            disk::ensure(&file, text.as_bytes()).map_err(unwritable(&file))?;
        }
        let text = &application.as_rolled_back();
        let submission = Submission::new(text, &object, &self.context.kernel, |_, _| Ok(bytecode))?;
        self.keep(&submission, lasting, Cause::FORCE | Cause::REVERT)
    }

    /// Returns whether a trial's time had run out.
    pub(super) fn revert_if_overdue(&mut self) -> bool {
        let overdue = self.trial.as_ref().is_some_and(|trial| trial.time_left().is_zero());
        if overdue {
            warn!(bpfapp = %self.name, "the change to {} was not confirmed in time: reverting", self.name);
            self.trouble = self.revert_trial().err().map(Fault::transient).or(self.trouble.take());
        }
        overdue
    }

    /// The note goes last, so that a crash on the way leads here again.
    fn revert_trial(&mut self) -> Result<(), Fault> {
        let Some(Trial { displaced, before, .. }) = self.trial.clone() else { return Ok(()) };
        let file = self.applied_file(true);
        match displaced {
            Some(text) => disk::write(&file, text.as_bytes()).map_err(unwritable(&file))?,
            None => drop(self.remove_applied(true)?),
        }
        let before = before.and_then(|digest| self.context.store.record(digest).ok());
        let Some(desired) = self.files.read(&self.name, &self.context, true) else { return Ok(()) };
        self.desired = Some(desired);
        let declared = self.declared(Cause::REVERT).0.ok().flatten();
        match before.filter(|_| self.is_wanted()) {
            // The files no longer give what ran: the object was rebuilt in place, say.
            Some(before)
                if declared.is_none_or(|Candidate { record, .. }| {
                    !record.application.is_declared_like(&before.application)
                }) =>
            {
                let lasting = !before.is_runtime(&self.context.paths);
                self.go_back_to(&before, lasting).or_else(|_| self.go_back_to(&before, false))?;
            }
            before => {
                self.converge_on_files(Cause::FILES | Cause::FORCE | Cause::REVERT);
                // The trial goes on until the version before runs again.
                before.and(self.refusal.clone()).map_or(Ok(()), Err)?;
            }
        }
        self.end_trial().inspect(|()| self.sweep_objects(true))
    }

    pub(super) fn end_trial(&mut self) -> Result<(), Fault> {
        if self.trial.is_some() { self.set_trial(None) } else { Ok(()) }
    }

    pub(super) fn read_trial(&mut self) {
        self.trial =
            fs::read(self.trial_file()).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    }

    fn set_trial(&mut self, trial: Option<Trial>) -> Result<(), Fault> {
        let file = self.trial_file();
        match &trial {
            Some(trial) => serde_json::to_vec(trial)
                .map_err(Into::into)
                .and_then(|bytes| disk::write(&file, &bytes)),
            None => disk::remove(&file).map(drop),
        }
        .map_err(unwritable(&file))?;
        self.trial = trial;
        Ok(())
    }

    fn trial_file(&self) -> PathBuf {
        self.applied_file(true).with_extension("trial")
    }
}
