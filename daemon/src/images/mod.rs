//! Objects from registries. A pull puts an image in the store, and only the store gives it to a
//! load, verified under the rules of that moment.

mod pulls;
mod trust;

use std::fmt::Display;

use bpfapp_api::{Bytecode, Digest, Fault, Image, Name, Pull, Reference};
use bpfapp_image::usual_auth_files;
pub use pulls::{Progress, Pulls};
pub use trust::Trust;

use crate::{
    context::Context,
    store::{Candidate, Record, StoredImage},
    worker::PullRequest,
};

/// What an image's name is taken to mean.
#[derive(Clone, Copy, PartialEq)]
pub enum Meaning {
    /// What the policy says.
    ByPolicy,
    /// What a pull has just found.
    Pulled(Digest),
    /// What runs now. Nothing is pulled.
    AsItRuns,
    /// What ran before a trial. Nothing is pulled.
    AsItRan,
}

pub enum Choice {
    Stored(Bytecode),
    Pull {
        image: Image,
        /// What the application has had under this name, if that may still be loaded.
        meanwhile: Option<Bytecode>,
        /// Why what is stored may not.
        refusal: Option<Fault>,
    },
}

/// Decides between the store and a pull. `pin` is the digest that the object must have.
///
/// A tag means to each application what it last meant to that one, so that no other pull, such as
/// that of a `plan` or of a change that was taken back, can upgrade it.
pub fn choose(
    context: &Context,
    name: &Name,
    image: &Image,
    pin: Option<Digest>,
    meaning: Meaning,
) -> Result<Choice, Fault> {
    let declared = &image.reference;
    let own = match meaning {
        Meaning::Pulled(digest) => Some(declared.at(digest)),
        _ => had_before(context, name, declared, meaning != Meaning::AsItRan),
    };
    let may_pull = meaning == Meaning::ByPolicy && image.pull != Pull::Never;
    let is_pinned = |stored: &StoredImage| !may_pull || pin.is_none_or(|pin| pin == stored.object);
    let (own, stored) = match own.map(|own| (context.store.image(&own), own)) {
        Some((stored, own)) if stored.as_ref().is_none_or(is_pinned) => (Some(own), stored),
        _ => (None, context.store.image(declared).filter(is_pinned)),
    };
    let found = stored.and_then(|stored| open(context, image, stored));
    let is_always = may_pull && image.pull == Pull::Always;
    match found {
        Some(Ok(bytecode)) if !is_always => Ok(Choice::Stored(bytecode)),
        Some(Err(fault)) if !may_pull => Err(fault),
        None if !may_pull => {
            let why = if image.pull == Pull::Never { ", and pull is \"never\"" } else { "" };
            Err(Fault::new(format!("{declared} is not in the store{why}")).transient())
        }
        found => {
            let (meanwhile, refusal) = match found.transpose() {
                Ok(bytecode) => (bytecode.filter(|_| own.is_some()), None),
                Err(fault) => (None, Some(fault)),
            };
            let reference = own.filter(|_| !is_always).unwrap_or(declared.clone());
            Ok(Choice::Pull { image: Image { reference, ..image.clone() }, meanwhile, refusal })
        }
    }
}

/// `declared` with the digest that it had in the application's latest version that came from it.
fn had_before(
    context: &Context,
    name: &Name,
    declared: &Reference,
    now: bool,
) -> Option<Reference> {
    let running = context.board.get(name).and_then(|entry| entry.version());
    let running = running.filter(|_| now).map(|version| version.record.clone());
    let stored = std::iter::once_with(|| context.store.last_run(name).ok()).flatten();
    let mut images =
        running.into_iter().chain(stored).filter_map(|it| it.application.image.clone());
    let is_same = |had: &Reference| {
        had.digest.is_some_and(|it| declared.at(declared.digest.unwrap_or(it)) == *had)
    };
    images.find_map(|image| is_same(&image.reference).then_some(image.reference))
}

/// `None` if the store has lost the object. Fails if it lacks the signature that it needs.
fn open(context: &Context, image: &Image, stored: StoredImage) -> Option<Result<Bytecode, Fault>> {
    let bytes = context.store.object(stored.object).ok()?;
    Some(admit(context, &image.reference, Some(&stored)).and_then(|()| {
        let bytecode = Bytecode::parse(stored.provenance.file_name.into(), bytes)
            .map_err(|fault| Fault::new(format!("{}: {fault}", image.reference)))?;
        let reference = image.reference.at(stored.provenance.digest);
        Ok(Bytecode { image: Some(Image { reference, ..image.clone() }), ..bytecode })
    }))
}

/// A version that ran before, unless it is for another kernel or lacks a signature that it now needs.
pub fn revive(context: &Context, record: Record) -> Result<Candidate, Fault> {
    let application = &record.application;
    application.check_kernel(&context.kernel)?;
    if let Some(Image { reference, .. }) = &application.image {
        let stored = context.store.image(reference);
        admit(context, reference, stored.as_ref().filter(|it| it.object == application.bytecode))?;
    }
    context.store.candidate(record)
}

fn admit(context: &Context, image: &Reference, stored: Option<&StoredImage>) -> Result<(), Fault> {
    let registries = context.trust.get(&context.store)?.unwrap_or_default();
    let Some(rule) = registries.rule_for(image) else { return Ok(()) };
    let refusal = |cause: &dyn Display| Fault::new(format!("{image}: {cause}"));
    let stored = stored.ok_or_else(|| refusal(&"the store has lost its signatures"))?;
    let verified = context.workers.verify(Some(stored.provenance.clone()), rule.clone());
    verified.map_err(|error| refusal(&error.message).transient())?.map_err(|error| refusal(&error))
}

#[derive(Clone)]
pub struct Failure {
    pub fault: Fault,
    /// The registry has answered, and will answer the same until someone changes something.
    pub is_lasting: bool,
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self { fault: fault.transient(), is_lasting: false }
    }
}

/// Puts what the registry has now into the store, and returns its digest. It gives up once it is not
/// `wanted`.
pub fn pull(
    context: &Context,
    image: &Image,
    progress: &Progress,
    wanted: &dyn Fn() -> bool,
) -> Result<Digest, Failure> {
    let Context { paths, pulls, store, .. } = context;
    let failure = |cause: &dyn Display| {
        Failure::from(Fault::new(format!("cannot pull {}: {cause}", image.reference)))
    };
    let registries = context.trust.get(store)?.ok_or_else(|| {
        failure(&format_args!(
            "{} is invalid, so it is not known who must have signed it\n  \
             `bpfappctl reload` says what is wrong",
            paths.settings().display()
        ))
    })?;
    let turn = pulls.take_turn(&image.reference.registry).map_err(|cause| failure(&cause))?;
    if !wanted() {
        return Err(failure(&"it is no longer wanted"));
    }
    let request = PullRequest {
        image: image.clone(),
        registries: (*registries).clone(),
        auth_files: usual_auth_files(paths),
    };
    let timeout = context.settings().pull_timeout;
    let pulled = request.run(timeout, wanted, &|received, size| progress.set(received, size));
    let (provenance, object) = pulled.map_err(|error| {
        error.retry_after.into_iter().for_each(|delay| turn.hold_off(delay, &error.message));
        Failure { is_lasting: !error.is_transient, ..failure(&error) }
    })?;
    let (_not_tidying, digest) = (context.activity.read_recursive(), provenance.digest);
    Ok(store.put_image(&image.reference, provenance, &object).map(|()| digest)?)
}
