//! `apply` and `remove`: an application's file in a control directory, and its copy of the object.

use std::{
    ffi::OsString,
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use bpfapp_api::{
    Bytecode, Definition, Fault, Fragment, Listing, Name, Release, Source,
    bus::{ApplyOptions, Error},
};

use super::{
    App,
    control::refused,
    files::{Desired, read_fragment},
    no_such_application,
    pulling::{Attempt, Request},
};
use crate::{
    disk::{self, exclude_writers},
    images,
    jobs::Cause,
    pins,
    store::{Candidate, Record},
};

/// A drop-in and its object, as they came.
pub struct Submission<'a> {
    text: &'a str,
    fragment: Fragment,
    /// The object, if it is a file of which a copy is kept.
    object: Option<(Source, Arc<Bytecode>)>,
}

/// A submission as it would be kept, with the overrides that apply to it.
pub struct Merged {
    text: String,
    copy: Option<(PathBuf, Arc<Bytecode>)>,
    listing: Listing,
    pulled: Option<Request>,
    /// `None` if it is skipped on this kernel.
    pub candidate: Option<Candidate>,
    pub may_run: bool,
}

impl<'a> Submission<'a> {
    pub fn read(
        text: &'a str,
        file: &Path,
        object: Option<zbus::OwnedFd>,
        kernel: &Release,
    ) -> Result<Self, Error> {
        if !file.is_absolute() {
            return Err(Error::InvalidArgument(format!(
                "the source {file:?} is not an absolute path"
            )));
        }
        let object = object.map(|object| File::from(std::os::fd::OwnedFd::from(object)));
        let submission = Self::new(text, file, kernel, |source, path| match &object {
            Some(object) => Bytecode::read_open(source, path, object).map(Arc::new),
            None => Bytecode::read(source, path, exclude_writers).map(Arc::new),
        });
        let submission = submission.map_err(refused)?;
        if object.is_some() && submission.object.is_none() {
            let message =
                "an object is given, but bytecode names no one file for it to stand in for";
            return Err(Error::InvalidArgument(message.into()));
        }
        Ok(submission)
    }

    /// `read` gives the object at a path that `text` names.
    pub fn new(
        text: &'a str,
        file: &Path,
        kernel: &Release,
        read: impl FnOnce(&Source, &Path) -> Result<Arc<Bytecode>, Fault>,
    ) -> Result<Self, Fault> {
        let fragment = Fragment::parse(file, text)?;
        let source = fragment.source(kernel)?;
        let bytecode =
            source.as_ref().and_then(|it| Some(read(it, it.fixed_file()?))).transpose()?;
        Ok(Self { text, fragment, object: source.zip(bytecode) })
    }

    /// Writes no drop-in, but may pull an image into the store.
    pub fn merge(
        &self,
        name: &Name,
        file: &Path,
        context: &crate::context::Context,
    ) -> Result<Merged, Fault> {
        let Submission { text, fragment, object } = self;
        let copy = object.as_ref().map(|(source, it)| (source, object_copy(name, it), it.clone()));
        let text =
            fragment.relocate(text, copy.as_ref().map(|(source, path, _)| (*source, &**path)));
        let copy = copy.map(|(_, path, bytecode)| (file.with_file_name(path), bytecode));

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
        let bind = |source: Source| {
            let bytecode = match copy.as_ref().filter(|(path, _)| source.fixed_file() == Some(path))
            {
                Some((_, bytecode)) => bytecode.clone(),
                None => images::obtain(context, name, &source)?.into(),
            };
            Candidate::bind(&definition, &source, bytecode)
        };
        let source = definition.source(&context.kernel)?;
        let image = source.as_ref().and_then(Source::image);
        let pulled = image.map(|image| Request::new(image, &definition, context));
        let candidate = source.map(bind).transpose()?;
        Ok(Merged { text, copy, listing, pulled, candidate, may_run })
    }
}

impl App {
    pub(super) fn apply(&mut self, text: &str, options: ApplyOptions) -> Result<(), Error> {
        let lasting = options.runtime != Some(true);
        let file = self.applied_file(!lasting || options.confirm_usec.is_some());
        let source = options.source.map_or(file.clone(), PathBuf::from);
        let submission = Submission::read(text, &source, options.object, &self.context.kernel)?;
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
        let Merged { text, copy, listing, pulled, candidate, may_run } =
            submission.merge(&self.name, file, &self.context)?;
        let Some(candidate) = candidate else {
            return disk::write(file, text.as_bytes()).map(|()| false).map_err(unwritable(file));
        };
        let draft = self.draft_of(&candidate.record, file);
        if let Some((copy, bytecode)) = copy {
            disk::ensure(&copy, &bytecode.bytes).map_err(unwritable(&copy))?;
        }
        disk::write(&draft, text.as_bytes()).map_err(unwritable(file))?;
        let runs = match may_run.then(|| self.install(&candidate, true, cause)) {
            Some(Err(fault)) if !fault.is_awaited => return Err(fault),
            installed => matches!(installed, Some(Ok(()))),
        };
        (disk::rename(&draft, file).map_err(unwritable(file)))
            .inspect_err(|_| self.context.jobs.wake(&self.name, Cause::FILES))?;
        self.files.accept(listing);
        self.pull = pulled.map(Attempt::succeeded);
        let mut report = self.report();
        (report.desired_bytecode, report.desired_image) = (Some(candidate.bytecode.digest), None);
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
        } else if let Ok(text) = Fragment::read_text(&file, exclude_writers) {
            let path_of =
                |copy: &OsString| format!("{}/{}/", objects_of(&self.name), copy.display());
            disk::sweep(&objects, |copy| text.contains(&path_of(copy)));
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
