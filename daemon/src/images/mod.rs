//! Objects from registries. A pull puts an image in the store, and only the store gives it to a
//! load, verified under the rules of that moment.

mod pulls;

use std::sync::Arc;

use bpfapp_api::{
    Bytecode, Fault, Image, Name, Place, Pull, Reference, Source, registries::Registries,
};
use bpfapp_image::usual_auth_files;
use parking_lot::Mutex;
pub use pulls::{Progress, Pulls};

use crate::{
    context::Context,
    disk::exclude_writers,
    store::{Candidate, Record, Store, StoredImage},
    worker::PullRequest,
};

/// The settings on registries that were last valid. They outlive a restart: without them, a slip in
/// `daemon.toml` would lift the demand for signatures.
#[derive(Default)]
pub struct Trust(Mutex<Option<Arc<Registries>>>);

impl Trust {
    pub fn set(&self, registries: &Arc<Registries>, store: &Store) -> Result<(), Fault> {
        let checked = registries.rules.values().try_for_each(bpfapp_image::check_rule);
        checked.map_err(|error| Fault::new(error.message))?;
        let mut present = self.0.lock();
        if let Err(fault) = store.set_registries(registries) {
            tracing::warn!("{fault}");
        }
        *present = Some(registries.clone());
        Ok(())
    }

    /// `None` if the settings have been invalid since the start, and said nothing of registries before.
    fn get(&self, store: &Store) -> Result<Option<Arc<Registries>>, Fault> {
        let present = self.0.lock().clone();
        present.map_or_else(|| Ok(store.registries()?.map(Arc::new)), |it| Ok(Some(it)))
    }
}

/// The object that `source` names. An image is pulled only if the store cannot give it.
pub fn obtain(context: &Context, name: &Name, source: &Source) -> Result<Bytecode, Fault> {
    let image = match &source.place {
        Place::File(path) => return Bytecode::read(source, path, exclude_writers),
        Place::Image(image) => image,
    };
    let mut outcome = stored(context, image);
    if !matches!(outcome, Ok(Some(_))) && image.pull != Pull::Never {
        let progress = context.pulls.announce(name, image);
        outcome = pull(context, image, &progress, &|| true).and_then(|()| stored(context, image));
    }
    outcome
        .and_then(|found| found.ok_or_else(|| absent(image)))
        .map_err(|it| source.origin.fault(it))
}

/// `None` if the store does not have it whole. Fails if it lacks the signature that it needs.
pub fn stored(context: &Context, image: &Image) -> Result<Option<Bytecode>, Fault> {
    let Some(stored) = context.store.image(&image.reference) else { return Ok(None) };
    let Ok(bytes) = context.store.object(stored.object) else { return Ok(None) };
    admit(context, &image.reference, Some(&stored))?;
    let StoredImage { provenance, .. } = stored;
    let bytecode = Bytecode::parse(provenance.file_name.into(), bytes)
        .map_err(|fault| Fault::new(format!("{}: {fault}", image.reference)))?;
    let reference = image.reference.at(provenance.digest);
    Ok(Some(Bytecode { image: Some(Image { reference, ..image.clone() }), ..bytecode }))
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
    let refusal = |cause: &dyn std::fmt::Display| Fault::new(format!("{image}: {cause}"));
    let stored = stored.ok_or_else(|| refusal(&"the store has lost its signatures"))?;
    let verified = context.workers.verify(stored.provenance.clone(), rule.clone());
    verified.map_err(|error| refusal(&error.message).passing())?.map_err(|error| refusal(&error))
}

pub fn absent(image: &Image) -> Fault {
    let remedy = if image.pull == Pull::Never { ", and pull is \"never\"" } else { "" };
    Fault::new(format!("{} is not in the store{remedy}", image.reference)).passing()
}

/// Puts what the registry has now into the store. It gives up once it is not `wanted`.
pub fn pull(
    context: &Context,
    image: &Image,
    progress: &Progress,
    wanted: &dyn Fn() -> bool,
) -> Result<(), Fault> {
    let Context { paths, pulls, store, .. } = context;
    let failure = |cause: &dyn std::fmt::Display| {
        Fault::new(format!("cannot pull {}: {cause}", image.reference)).passing()
    };
    let registries = context.trust.get(store)?.ok_or_else(|| {
        failure(&format_args!(
            "{} is invalid, so it is not known who must have signed it\n  \
             `bpfappctl reload` says what is wrong",
            paths.settings().display()
        ))
    })?;
    let turn = pulls.take_turn(&image.reference.registry).map_err(|cause| failure(&cause))?;
    // Another application may have pulled it meanwhile.
    let is_met = || image.pull != Pull::Always && matches!(stored(context, image), Ok(Some(_)));
    if turn.has_waited && (!wanted() || is_met()) {
        return Ok(());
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
        failure(&error)
    })?;
    let _not_tidying = context.activity.read_recursive();
    store.put_image(&image.reference, provenance, &object)
}
