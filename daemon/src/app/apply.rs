//! `apply` and `remove`: an application's file in a control directory, and its copy of the object.

use std::{
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use bpfapp_api::{Fault, Fragment, Listing, bus::Error};

use super::{
    App,
    control::refused,
    files::Desired,
    no_such_application,
    submission::{Call, Merged, Submission, objects_of},
};
use crate::{
    disk::{self, exclude_writers},
    jobs::Cause,
    store::Record,
};

/// An application's file, once it is in its place.
pub struct Written {
    text: String,
    /// It may be disabled, or have to wait.
    pub runs: bool,
}

impl App {
    pub(super) fn apply(&mut self, call: &Call) -> Result<(), Error> {
        let (options, context) = (&call.options, self.context.clone());
        let lasting = options.runtime != Some(true);
        let file = self.applied_file(!lasting || options.confirm_usec.is_some());
        let cause = if options.force == Some(true) { Cause::FORCE } else { Cause::default() };
        call.submit(&file, &context.kernel, |submission| match options.confirm_usec {
            Some(time) => self.start_trial(submission, lasting, Duration::from_micros(time), cause),
            None => self.keep(submission, lasting, cause),
        })
    }

    /// Makes `submission` the application's file for good, or until the next boot. Any trial is over.
    pub(super) fn keep(
        &mut self,
        submission: &Submission<'_>,
        lasting: bool,
        cause: Cause,
    ) -> Result<(), Fault> {
        let Written { text, runs } = self.run_and_write(submission, !lasting, cause)?;
        self.end_trial()?;
        if lasting {
            // A runtime file would hide this one.
            self.remove_applied(true)?;
        }
        self.sweep_objects_besides(&text, !lasting);
        self.take_in_applied_file(runs);
        Ok(())
    }

    /// A file whose version runs need not be read back.
    pub(super) fn take_in_applied_file(&mut self, runs: bool) {
        if runs {
            (self.desired, self.refusal, self.suspended) = (Some(Desired::Met), None, false);
        } else {
            self.pass(Cause::FILES | Cause::RESUME);
        }
    }

    /// The file takes its place only once its version runs, so a refusal has nothing to take back.
    pub(super) fn run_and_write(
        &mut self,
        submission: &Submission<'_>,
        runtime: bool,
        cause: Cause,
    ) -> Result<Written, Fault> {
        let outcome =
            self.try_and_write(submission, &self.applied_file(runtime), cause | Cause::FILES);
        outcome.inspect_err(|_| self.sweep_objects(runtime))
    }

    fn try_and_write(
        &mut self,
        submission: &Submission<'_>,
        file: &Path,
        cause: Cause,
    ) -> Result<Written, Fault> {
        let Merged { text, copy, listing, pull, candidate, may_run } =
            submission.merge(&self.name, file, &self.context)?;
        let Some(candidate) = candidate else {
            disk::write(file, text.as_bytes()).map_err(unwritable(file))?;
            return Ok(Written { text, runs: false });
        };
        let draft = self.draft_of(&candidate.record, file);
        let save = || {
            if let Some((copy, bytecode)) = &copy {
                disk::ensure(copy, &bytecode.bytes).map_err(unwritable(copy))?;
            }
            disk::write(&draft, text.as_bytes()).map_err(unwritable(file))
        };
        let runs = match may_run.then(|| self.install_and_save(&candidate, true, cause, &save)) {
            Some(Ok(())) => true,
            Some(Err(fault)) if !fault.is_awaited => return Err(fault),
            _ => save().map(|()| false)?,
        };
        (disk::rename(&draft, file).map_err(unwritable(file)))
            .inspect_err(|_| self.context.jobs.wake(&self.name, Cause::FILES))?;
        self.files.accept(listing);
        self.pull = pull;
        let mut report = self.report();
        (report.desired_bytecode, report.desired_image) = (Some(candidate.bytecode.digest), None);
        Ok(Written { text, runs })
    }

    /// Where the text of `file` waits until `record` runs.
    fn draft_of(&self, record: &Record, file: &Path) -> PathBuf {
        file.with_file_name(objects_of(&self.name)).join(format!("{}.draft", record.digest.short()))
    }

    /// A crash can come between a version's commit and its file's.
    pub(super) fn finish_interrupted_apply(&self) {
        if let Some(version) = self.current()
            && let Some(file) = version.application().files.first()
        {
            let _ = disk::rename(&self.draft_of(&version.record, file), file);
        }
        [true, false].into_iter().for_each(|runtime| self.sweep_objects(runtime));
    }

    pub(super) fn remove(&mut self) -> Result<(), Error> {
        self.end_trial().map_err(refused)?;
        let [runtime, lasting] =
            [true, false].map(|runtime| self.remove_applied(runtime).map_err(refused));
        let (removed, remaining) = (runtime? | lasting?, self.listing()?.main);
        let name = &self.name;
        match remaining {
            None if !removed => return Err(no_such_application(name)),
            Some(file) if !removed => {
                return Err(Error::Refused(format!(
                    "{name} comes from {}, not from `apply`\n  delete that file, or run `bpfappctl disable {name}`",
                    file.display()
                )));
            }
            None => {
                self.set_enable_override(None).map_err(refused)?;
                self.files.accept(Listing::default());
            }
            Some(_) => {}
        }
        self.pass(Cause::FILES);
        self.outcome_of_unloading()
    }

    pub(super) fn applied_file(&self, runtime: bool) -> PathBuf {
        self.name.file_in(&self.context.paths.control(runtime))
    }

    /// Returns whether `apply` had written a file there.
    pub(super) fn remove_applied(&mut self, runtime: bool) -> Result<bool, Fault> {
        let file = self.applied_file(runtime);
        let removed = disk::remove(&file).map_err(unwritable(&file));
        self.files.forget(&file);
        self.sweep_objects(runtime);
        // It may have gone all the same.
        removed.inspect_err(|_| self.context.jobs.wake(&self.name, Cause::FILES))
    }

    /// Removes the copies of objects that the applied file does not name.
    pub(super) fn sweep_objects(&self, runtime: bool) {
        let file = self.applied_file(runtime);
        let objects = file.with_file_name(objects_of(&self.name));
        // The file that a trial has displaced may come back.
        if !objects.exists() || (runtime && self.trial.is_some()) {
            return;
        }
        if !file.exists() {
            let _ = disk::remove_tree(&objects);
        } else if let Ok(text) = Fragment::read_text(&file, exclude_writers) {
            self.sweep_objects_besides(&text, runtime);
        }
    }

    fn sweep_objects_besides(&self, text: &str, runtime: bool) {
        let objects = objects_of(&self.name);
        let is_named = |copy: &OsString| text.contains(&format!("{objects}/{}/", copy.display()));
        disk::sweep(&self.context.paths.control(runtime).join(&objects), is_named);
    }
}

pub fn unwritable(path: &Path) -> impl Fn(io::Error) -> Fault {
    move |error| Fault::in_file(path, format!("cannot change it: {error}"))
}
