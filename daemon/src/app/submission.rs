//! A drop-in that comes by a call, and what it would be with its overrides and its object.

use std::{
    os::fd::AsFd,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use bpfapp_api::{
    Bytecode, Definition, Digest, Fault, Fragment, Image, Listing, Name, Origin, Paths, Place,
    Release, Source,
    bus::{ApplyOptions, Error},
};

use super::{
    control::refused,
    files::read_fragment,
    pulling::{Attempt, Request},
};
use crate::{
    context::Context,
    disk::{self, exclude_writers},
    images::{self, Choice, Meaning},
    store::Candidate,
};

const OBJECTS: &str = ".objects";

/// The arguments of `Apply` or `Plan`. If its image must be pulled, it is refused with `needed` set,
/// and made again afterwards: the application's turn is for following targets and reverting on time.
pub struct Call {
    pub text: String,
    pub options: ApplyOptions,
    pub needed: OnceLock<(Image, Origin)>,
    pub pulled: OnceLock<Digest>,
}

pub struct Submission<'a> {
    text: &'a str,
    fragment: Fragment,
    /// The object, if it is a file of which a copy is kept.
    object: Option<(Source, Arc<Bytecode>)>,
    /// With none, nothing is pulled.
    call: Option<&'a Call>,
}

/// A submission as it would be kept, with the overrides that apply to it.
pub struct Merged {
    pub(super) text: String,
    pub(super) copy: Option<(PathBuf, Arc<Bytecode>)>,
    pub(super) listing: Listing,
    pub(super) pull: Option<Attempt>,
    /// `None` if it is skipped on this kernel.
    pub candidate: Option<Candidate>,
    pub may_run: bool,
}

impl Call {
    pub fn new(text: String, options: ApplyOptions) -> Arc<Self> {
        Arc::new(Self { text, options, needed: OnceLock::new(), pulled: OnceLock::new() })
    }

    /// Gives `work` the submission, which is to be kept as `file`. Faults name the caller's own file.
    pub fn submit<T>(
        &self,
        file: &Path,
        kernel: &Release,
        work: impl FnOnce(&Submission<'_>) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        let (object, source) = (&self.options.object, &self.options.source);
        let original = source.as_ref().map_or(file, Path::new);
        if !original.is_absolute() {
            let message = format!("the source {original:?} is not an absolute path");
            return Err(Error::InvalidArgument(message));
        }
        let submission =
            Submission::new(&self.text, original, kernel, |source, path| match object {
                Some(object) => Bytecode::read_open(source, path, object.as_fd()).map(Arc::new),
                None => Bytecode::read(source, path, exclude_writers).map(Arc::new),
            });
        let submission = Submission { call: Some(self), ..submission.map_err(refused)? };
        if object.is_some() && submission.object.is_none() {
            let message =
                "an object is given, but bytecode names no one file for it to stand in for";
            return Err(Error::InvalidArgument(message.into()));
        }
        let (kept, original) = (file.to_string_lossy(), original.to_string_lossy());
        work(&submission).map_err(|fault| Error::Refused(fault.message.replace(&*kept, &original)))
    }
}

impl<'a> Submission<'a> {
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
        Ok(Self { text, fragment, object: source.zip(bytecode), call: None })
    }

    /// Writes nothing.
    pub fn merge(&self, name: &Name, file: &Path, context: &Context) -> Result<Merged, Fault> {
        let Submission { text, fragment, object, .. } = self;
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
        let mut merged = Merged { text, copy, listing, pull: None, candidate: None, may_run };
        let Some(source) = definition.source(&context.kernel)? else { return Ok(merged) };

        let bytecode = match (&source.place, &merged.copy) {
            (Place::File(path), Some((copy, bytecode))) if path == copy => bytecode.clone(),
            (Place::File(path), _) => Bytecode::read(&source, path, exclude_writers)?.into(),
            (Place::Image(image), _) => {
                let bytecode = self.stored(name, &source, image, context)?;
                let request = Request::new(image, source.sha256, &definition, context);
                merged.pull = Attempt::succeeded(request, &bytecode);
                bytecode.into()
            }
        };
        Ok(Merged { candidate: Some(Candidate::bind(&definition, &source, bytecode)?), ..merged })
    }

    fn stored(
        &self,
        name: &Name,
        source: &Source,
        image: &Image,
        context: &Context,
    ) -> Result<Bytecode, Fault> {
        let meaning = self.call.map_or(Meaning::AsItRuns, |call| {
            call.pulled.get().map_or(Meaning::ByPolicy, |digest| Meaning::Pulled(*digest))
        });
        let chosen = images::choose(context, name, image, source.sha256, meaning);
        match chosen.map_err(|fault| fault.at(&source.origin))? {
            Choice::Stored(bytecode) => Ok(bytecode),
            Choice::Pull { image, .. } => {
                let fault = source.origin.fault(format!("{} must be pulled", image.reference));
                if let Some(call) = self.call {
                    call.needed.get_or_init(|| (image, source.origin.clone()));
                }
                Err(fault)
            }
        }
    }
}

/// Where an applied drop-in's object is kept, from the control directory.
pub fn object_copy(name: &Name, bytecode: &Bytecode) -> String {
    format!("{}/{}/{}", objects_of(name), bytecode.digest.short(), bytecode.file_name())
}

pub fn objects_of(name: &Name) -> String {
    format!("{name}{OBJECTS}")
}

/// The applications that have copies of objects. A crash may have left one with nothing else.
pub fn owners_of_copies(paths: &Paths) -> impl Iterator<Item = Name> {
    let entries = [true, false]
        .into_iter()
        .flat_map(|runtime| disk::names_in(&paths.control(runtime)))
        .flatten();
    entries.filter_map(|entry| entry.strip_suffix(OBJECTS)?.parse().ok())
}
