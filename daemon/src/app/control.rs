//! `apply`, `remove`, `enable` and `disable`: changes to the files in the control directories.

use std::{
    io,
    path::{Path, PathBuf},
};

use bpfapp_api::{
    Application, Bytecode, Definition, Fault, Fragment, Listing, Name,
    bus::{ApplyOptions, Error},
};

use super::{
    App,
    files::{Desired, read_fragment},
};
use crate::{
    disk::{self, exclude_writers},
    jobs::{Cause, Control},
    pins,
    store::Record,
};

/// Sorts after the overrides that people write.
const ENABLE_OVERRIDE: &str = "zz-enable.toml";

impl App {
    pub(super) fn control(&mut self, control: Control) -> Result<(), Error> {
        let unsettled = self.trouble.is_some() || self.to_adopt.is_some();
        if !self.take_stock(Cause::default()) {
            return Err(Error::Failed(self.trouble.iter().map(Fault::to_string).collect()));
        }
        if unsettled {
            self.pass(Cause::TARGETS);
        }
        match control {
            Control::Apply { text, options } => self.apply(&text, &options),
            Control::Remove => self.remove(),
            Control::Enable(enable) => self.enable(enable),
        }
    }

    /// The file takes its place only once its version runs, so a refusal has nothing to take back.
    fn apply(&mut self, text: &str, options: &ApplyOptions) -> Result<(), Error> {
        let runtime = options.runtime.unwrap_or(false);
        let directory = self.context.paths.control(runtime);
        let file = self.name.file_in(&directory);
        let source = options.source.as_ref().map_or(file.clone(), PathBuf::from);
        if !source.is_absolute() {
            return Err(Error::InvalidArgument(format!(
                "the source {source:?} is not an absolute path"
            )));
        }
        let cause = if options.force == Some(true) { Cause::FORCE } else { Cause::default() };
        let outcome = self.try_and_keep(text, &source, &file, cause | Cause::FILES);
        // A runtime copy would hide the lasting one.
        let outcome = outcome
            .and_then(|()| if runtime { Ok(()) } else { self.remove_applied(true).map(drop) });
        self.sweep_objects(&directory);
        if outcome.is_ok() {
            self.pass(Cause::FILES);
        }
        let rename =
            |message: String| message.replace(&*file.to_string_lossy(), &source.to_string_lossy());
        outcome.map_err(|fault| Error::Refused(rename(fault.message)))
    }

    fn try_and_keep(
        &mut self,
        text: &str,
        source: &Path,
        file: &Path,
        cause: Cause,
    ) -> Result<(), Fault> {
        let original = Fragment::parse(source, text)?;
        let bytecode = Bytecode::read(original.bytecode()?, exclude_writers)?;
        let copy = format!(
            "{}/{}/{}",
            objects_of(&self.name),
            bytecode.digest.short(),
            bytecode.file_name()
        );
        let text = original.relocate(text, &copy)?;
        let copy = file.with_file_name(copy);

        let listing =
            Listing { main: Some(file.into()), ..Listing::find(&self.context.paths, &self.name)? };
        let read = |path: &Path| {
            if path == file { Fragment::parse(file, &text) } else { read_fragment(path) }
        };
        let fragments = Definition::fragments(&listing, read);
        let is_enabled = Definition::disabled_by(&fragments).is_none();
        let definition = Definition::merge(&self.name, fragments)?;
        let overridden = Some(definition.bytecode()?).filter(|(_, path)| *path != copy);
        let overridden = overridden.map(|at| Bytecode::read(at, exclude_writers)).transpose()?;
        let running = overridden.as_ref().unwrap_or(&bytecode);
        let record = Record::new(Application::bind(&definition, running)?)?;

        disk::write(&copy, &bytecode.bytes).map_err(unwritable(&copy))?;
        disk::write(&self.draft_of(&record, file), text.as_bytes()).map_err(unwritable(file))?;
        if is_enabled {
            self.install(&record, running, true, cause)?;
        }
        disk::rename(&self.draft_of(&record, file), file)
            .map_err(unwritable(file))
            .inspect_err(|_| self.context.jobs.wake(&self.name, Cause::FILES))?;
        self.files.accept(listing);
        Ok(())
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
        for runtime in [true, false] {
            self.sweep_objects(&self.context.paths.control(runtime));
        }
    }

    fn remove(&mut self) -> Result<(), Error> {
        let refused = |fault: Fault| Error::Refused(fault.message);
        let removed = [true, false].map(|runtime| self.remove_applied(runtime));
        if !removed
            .into_iter()
            .try_fold(false, |any, removed| Ok(any | removed?))
            .map_err(refused)?
        {
            let name = &self.name;
            return Err(match self.listing()?.main {
                Some(file) => Error::Refused(format!(
                    "{name} comes from {}, not from `apply`\n  delete that file, or run `bpfappctl disable {name}`",
                    file.display()
                )),
                None => no_such_application(name),
            });
        }
        if self.listing()?.main.is_none() {
            self.set_override(None).map_err(refused)?;
            self.files.accept(Listing::default());
        }
        self.pass(Cause::FILES);
        self.trouble.as_ref().map_or(Ok(()), |fault| Err(Error::Failed(fault.to_string())))
    }

    /// Returns whether `apply` had written a file there.
    fn remove_applied(&mut self, runtime: bool) -> Result<bool, Fault> {
        let directory = self.context.paths.control(runtime);
        let file = self.name.file_in(&directory);
        let removed = disk::remove(&file).map_err(unwritable(&file))?;
        self.files.forget(&file);
        self.sweep_objects(&directory);
        Ok(removed)
    }

    /// Removes the copies of objects that the applied file in `directory` does not name.
    fn sweep_objects(&self, directory: &Path) {
        let objects = directory.join(objects_of(&self.name));
        let file = self.name.file_in(directory);
        if !file.exists() {
            let _ = pins::remove(&objects);
        } else if let Ok((_, named)) = read_fragment(&file).and_then(|fragment| fragment.bytecode())
        {
            disk::sweep(&objects, |copy| named.starts_with(objects.join(copy)));
        }
    }

    fn enable(&mut self, enable: bool) -> Result<(), Error> {
        let refused = |fault: Fault| Error::Refused(fault.message);
        let (name, ours) = (self.name.clone(), self.override_file());
        let mut listing = self.listing()?;
        if listing.main.is_none() && self.current().is_none() {
            return Err(no_such_application(&name));
        }
        listing.overrides.retain(|file| *file != ours);
        let is_off = |desired: &Desired| matches!(desired, Desired::Off(_));
        let off_anyway = is_off(&Desired::of(&name, &listing, read_fragment));
        // Our override stands only where it changes something, or where it says no.
        let setting = Some(enable).filter(|_| !enable || off_anyway);

        listing.overrides.extend(setting.map(|_| ours.clone()));
        listing.overrides.sort_by(|a, b| a.file_name().cmp(&b.file_name()));
        let read = |path: &Path| match path == ours {
            true => Fragment::parse(path, &format!("enable = {enable}")),
            false => read_fragment(path),
        };
        match Desired::of(&name, &listing, read) {
            Desired::Off(reason) if enable => {
                return Err(Error::Refused(format!("{name} is {reason}")));
            }
            desired if !enable && !is_off(&desired) => {
                return Err(Error::Refused(format!(
                    "{name} cannot be disabled: its drop-in cannot be found, or an override after \
                     {ENABLE_OVERRIDE} enables it or is broken"
                )));
            }
            _ => self.set_override(setting).map_err(refused)?,
        }
        self.pass(Cause::FILES);
        Ok(())
    }

    fn override_file(&self) -> PathBuf {
        self.name.overrides_in(&self.context.paths.control(false)).join(ENABLE_OVERRIDE)
    }

    fn set_override(&mut self, enable: Option<bool>) -> Result<(), Fault> {
        let file = self.override_file();
        if let Some(enable) = enable {
            return disk::write(&file, format!("enable = {enable}\n").as_bytes())
                .map_err(unwritable(&file));
        }
        self.files.forget(&file);
        disk::remove(&file).map_err(unwritable(&file))?;
        // It stays if it holds other overrides.
        let _ = std::fs::remove_dir(file.with_file_name(""));
        Ok(())
    }

    fn listing(&self) -> Result<Listing, Error> {
        Listing::find(&self.context.paths, &self.name)
            .map_err(|fault| Error::Refused(fault.message))
    }
}

pub fn no_such_application(name: &str) -> Error {
    Error::NoSuchApplication(format!("no application {name:?}"))
}

fn objects_of(name: &Name) -> String {
    format!("{name}.objects")
}

fn unwritable(path: &Path) -> impl Fn(io::Error) -> Fault {
    move |error| Fault::in_file(path, format!("cannot change it: {error}"))
}
