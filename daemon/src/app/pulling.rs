//! Getting the declared image without holding up a pass, which has targets to follow meanwhile.

use std::{
    sync::{Arc, OnceLock},
    thread,
};

use bpfapp_api::{Bytecode, Definition, Digest, Fault, Image, Pull, registries::Registries};

use super::App;
use crate::{context::Context, images, jobs::Cause};

/// The last pull of the declared image. Dropping it ends one that is under way.
pub struct Attempt {
    request: Request,
    outcome: Arc<OnceLock<Result<(), Fault>>>,
    /// Why the one before failed, which stays in the status until this one ends.
    earlier_failure: Option<Fault>,
}

/// An image, and what else makes a pull of it out of date when it changes.
#[derive(Clone)]
pub struct Request {
    image: Image,
    registries: Arc<Registries>,
    /// With `always`, an edit of the drop-in asks the registry again.
    declaration: Option<Digest>,
}

impl Request {
    pub fn new(image: &Image, definition: &Definition, context: &Context) -> Self {
        let declaration = || Digest::of(definition.to_annotated_toml().as_bytes());
        Self {
            image: image.clone(),
            registries: context.settings().registries,
            declaration: (image.pull == Pull::Always).then(declaration),
        }
    }
}

impl Attempt {
    /// For an image that has just been pulled by other means.
    pub fn succeeded(request: Request) -> Self {
        Self { request, outcome: Arc::new(Ok(()).into()), earlier_failure: None }
    }

    fn serves(&self, new: &Request) -> bool {
        let old = &self.request;
        (&old.image, &old.registries) == (&new.image, &new.registries)
            && (old.declaration == new.declaration || !self.has_succeeded())
    }

    fn has_succeeded(&self) -> bool {
        matches!(self.outcome.get(), Some(Ok(())))
    }

    fn failure(&self) -> Option<&Fault> {
        self.outcome.get()?.as_ref().err()
    }
}

/// What can be loaded now, and why that is not yet known to be what is declared. One is always there.
pub struct Obtained {
    pub bytecode: Option<Bytecode>,
    pub pending: Option<Fault>,
}

impl App {
    /// Lets a pull that has ended be made again.
    pub(super) fn renew_pull(&mut self, cause: Cause, retrying: bool) {
        self.pull.take_if(|attempt| attempt.has_succeeded() && cause.has(Cause::RELOAD));
        if cause.has(Cause::FILES) {
            self.pull.take_if(|attempt| attempt.failure().is_some());
        } else if retrying
            && matches!(self.desired, Some(super::Desired::Defined(_)))
            && let Some(failed) = self.pull.take_if(|attempt| attempt.failure().is_some())
        {
            self.pull = Some(self.start_pull(&failed.request, failed.failure().cloned()));
        }
    }

    pub(super) fn obtain_image(&mut self, request: &Request, cause: Cause) -> Obtained {
        let image = &request.image;
        self.pull.take_if(|attempt| !attempt.serves(request));
        // Asked before the store is, so that it is true of what the store gives.
        let is_pulled = self.pull.as_ref().is_some_and(Attempt::has_succeeded);
        let may_pull = image.pull != Pull::Never && !cause.has(Cause::REVERT);
        let stored = match images::stored(&self.context, image) {
            Ok(Some(bytecode)) if image.pull != Pull::Always || is_pulled || !may_pull => {
                self.pull.take_if(|_| !is_pulled);
                return Obtained { bytecode: Some(bytecode), pending: None };
            }
            stored if is_pulled || !may_pull => {
                let fault = stored.err().unwrap_or_else(|| images::absent(image));
                // So that a retry pulls again.
                if let Some(attempt) = self.pull.as_mut().filter(|_| fault.can_pass) {
                    attempt.outcome = Arc::new(Err(fault.clone()).into());
                }
                return Obtained { bytecode: None, pending: Some(fault) };
            }
            stored => stored,
        };
        let attempt = self.pull.take().unwrap_or_else(|| self.start_pull(request, None));
        let attempt = self.pull.insert(attempt);
        let mut pending = (attempt.failure().or(attempt.earlier_failure.as_ref()).cloned())
            .unwrap_or_else(|| Fault::new(format!("pulling {}", image.reference)).awaited());
        if let Err(refusal) = &stored
            && !pending.message.ends_with(&refusal.message)
        {
            pending.message = format!("{refusal}\n{pending}");
        }
        // Other edits need not wait for a registry that may well have nothing new.
        let bytecode = stored.ok().flatten().filter(|bytecode| self.has_run(bytecode));
        Obtained { bytecode, pending: Some(pending) }
    }

    fn has_run(&self, bytecode: &Bytecode) -> bool {
        let running = self.current().map(|version| version.record.clone());
        let record = running.or_else(|| self.context.store.last_good(&self.name).ok());
        record.is_some_and(|record| record.application.bytecode == bytecode.digest)
    }

    fn start_pull(&self, request: &Request, earlier_failure: Option<Fault>) -> Attempt {
        let attempt =
            Attempt { request: request.clone(), outcome: Arc::default(), earlier_failure };
        let (context, name, image) =
            (self.context.clone(), self.name.clone(), request.image.clone());
        let (progress, outcome) =
            (context.pulls.announce(&name, &image), Arc::downgrade(&attempt.outcome));
        let started = thread::Builder::new().spawn(move || {
            let pulled = images::pull(&context, &image, &progress, &|| outcome.strong_count() > 0);
            if let Some(outcome) = outcome.upgrade() {
                let _ = outcome.set(pulled);
                context.jobs.wake(&name, Cause::AWAITED);
            }
        });
        if let Err(error) = started {
            let fault = Fault::new(format!("cannot start a pull: {error}")).passing();
            let _ = attempt.outcome.set(Err(fault));
        }
        attempt
    }
}
