//! `apply` and `remove`: an application's file in a control directory, and its copy of the object.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use bpfapp_api::{
    Bytecode, Definition, Fault, Fragment, Listing, Name,
    bus::{ApplyOptions, Error},
};

use super::{
    App,
    control::refused,
    files::{Desired, read_fragment},
    no_such_application,
};
use crate::{
    disk::{self, exclude_writers},
    jobs::Cause,
    pins,
    store::{Candidate, Record},
};

/// A drop-in and its object, as they came.
pub struct Submission<'a> {
    pub text: &'a str,
    pub fragment: Fragment,
    pub bytecode: Arc<Bytecode>,
}

/// A submission as it would be kept, with the overrides that apply to it.
pub struct Merged {
    text: String,
    copy: PathBuf,
    listing: Listing,
    pub candidate: Candidate,
    pub may_run: bool,
}

impl<'a> Submission<'a> {
    pub fn read(
        text: &'a str,
        source: &Path,
        object: Option<zbus::OwnedFd>,
    ) -> Result<Self, Error> {
        if !source.is_absolute() {
            return Err(Error::InvalidArgument(format!(
                "the source {source:?} is not an absolute path"
            )));
        }
        let fragment = Fragment::parse(source, text).map_err(refused)?;
        let bytecode = fragment.bytecode().and_then(|at| match object {
            Some(object) => {
                Bytecode::read_open(at, &File::from(std::os::fd::OwnedFd::from(object)))
            }
            None => Bytecode::read(at, exclude_writers),
        });
        Ok(Submission { text, fragment, bytecode: bytecode.map_err(refused)?.into() })
    }

    /// Writes nothing.
    pub fn merge(
        &self,
        name: &Name,
        file: &Path,
        context: &crate::context::Context,
    ) -> Result<Merged, Fault> {
        let Submission { text, fragment, bytecode } = self;
        let copy = object_copy(name, bytecode);
        let text = fragment.relocate(text, &copy)?;
        let copy = file.with_file_name(copy);

        let mut listing = Listing::find(&context.paths, name)?;
        // Of the files in control directories, only a weaker one will be left.
        let is_replaced =
            |other: &PathBuf| other == file || *other == name.file_in(&context.paths.control(true));
        let others = listing.main.replace(file.into()).into_iter().chain(listing.hidden);
        listing.hidden = others.filter(|other| !is_replaced(other)).collect();
        let read = |path: &Path| {
            if path == file { Fragment::parse(file, &text) } else { read_fragment(path) }
        };
        let fragments = Definition::fragments(&listing, read);
        let may_run =
            Definition::disabled_by(&fragments).is_none() && !context.is_disabled_at_boot(name);
        let definition = Definition::merge(name, fragments)?;
        let overridden = Some(definition.bytecode()?).filter(|(_, path)| *path != copy);
        let overridden = overridden.map(|at| Bytecode::read(at, exclude_writers)).transpose()?;
        let candidate =
            Candidate::bind(&definition, overridden.map_or(bytecode.clone(), Arc::new))?;

        Ok(Merged { text, copy, listing, candidate, may_run })
    }
}

impl App {
    pub(super) fn apply(&mut self, text: &str, options: ApplyOptions) -> Result<(), Error> {
        let lasting = options.runtime != Some(true);
        let file = self.applied_file(!lasting || options.confirm_usec.is_some());
        let source = options.source.map_or(file.clone(), PathBuf::from);
        let submission = Submission::read(text, &source, options.object)?;
        let cause = if options.force == Some(true) { Cause::FORCE } else { Cause::default() };
        let outcome = match options.confirm_usec {
            Some(time) => self.start_trial(
                &submission,
                lasting,
                std::time::Duration::from_micros(time),
                cause,
            ),
            None => self.keep(&submission, lasting, cause),
        };
        let (kept, original) = (file.to_string_lossy(), source.to_string_lossy());
        outcome.map_err(|fault| Error::Refused(fault.message.replace(&*kept, &original)))
    }

    /// Makes `submission` the application's file for good, or until the next boot. Any trial is over.
    pub(super) fn keep(
        &mut self,
        submission: &Submission<'_>,
        lasting: bool,
        cause: Cause,
    ) -> Result<(), Fault> {
        let runs = self.run_and_write(submission, !lasting, cause)?;
        self.end_trial()?;
        if lasting {
            // A runtime file would hide this one.
            self.remove_applied(true)?;
        }
        self.sweep_objects(!lasting);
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
    /// Returns whether it runs: it may be disabled, or have to wait.
    pub(super) fn run_and_write(
        &mut self,
        submission: &Submission<'_>,
        runtime: bool,
        cause: Cause,
    ) -> Result<bool, Fault> {
        let outcome =
            self.try_and_write(submission, &self.applied_file(runtime), cause | Cause::FILES);
        outcome.inspect_err(|_| self.sweep_objects(runtime))
    }

    fn try_and_write(
        &mut self,
        submission: &Submission<'_>,
        file: &Path,
        cause: Cause,
    ) -> Result<bool, Fault> {
        let bytecode = &submission.bytecode;
        let Merged { text, copy, listing, candidate, may_run } =
            submission.merge(&self.name, file, &self.context)?;
        let draft = self.draft_of(&candidate.record, file);
        disk::ensure(&copy, &bytecode.bytes).map_err(unwritable(&copy))?;
        disk::write(&draft, text.as_bytes()).map_err(unwritable(file))?;
        let runs = match may_run.then(|| self.install(&candidate, true, cause)) {
            Some(Err(fault)) if !fault.is_awaited => return Err(fault),
            installed => matches!(installed, Some(Ok(()))),
        };
        (disk::rename(&draft, file).map_err(unwritable(file)))
            .inspect_err(|_| self.context.jobs.wake(&self.name, Cause::FILES))?;
        self.files.accept(listing);
        self.report().desired_bytecode = Some(candidate.bytecode.digest);
        Ok(runs)
    }

    /// Where an applied drop-in's object is kept, from the control directory.
    pub(super) fn object_copy(&self, bytecode: &Bytecode) -> String {
        object_copy(&self.name, bytecode)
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
        let removed = disk::remove(&file).map_err(unwritable(&file))?;
        self.files.forget(&file);
        self.sweep_objects(runtime);
        Ok(removed)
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
            let _ = pins::remove(&objects);
        } else if let Ok((_, named)) = read_fragment(&file).and_then(|fragment| fragment.bytecode())
        {
            disk::sweep(&objects, |copy| named.starts_with(objects.join(copy)));
        }
    }
}

fn object_copy(name: &Name, bytecode: &Bytecode) -> String {
    format!("{}/{}/{}", objects_of(name), bytecode.digest.short(), bytecode.file_name())
}

fn objects_of(name: &Name) -> String {
    format!("{name}.objects")
}

pub fn unwritable(path: &Path) -> impl Fn(io::Error) -> Fault {
    move |error| Fault::in_file(path, format!("cannot change it: {error}"))
}
