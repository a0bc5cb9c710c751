//! Getting the declared image without holding up a pass, which has targets to follow meanwhile.

use std::{
    cell::Cell,
    sync::{Arc, OnceLock, Weak},
    thread,
    time::{Duration, Instant},
};

use bpfapp_api::{Bytecode, Definition, Digest, Fault, Image, Name, Pull, registries::Registries};
use parking_lot::Mutex;

use super::App;
use crate::{
    context::Context,
    images::{self, Choice, Failure, Meaning},
    jobs::Cause,
};

/// Between pulls that the registry has answered and that fail all the same. They count against quotas.
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
/// How long a pull goes on after its image has ceased to be declared. To edit the version that runs
/// meanwhile, as `bpfapp-sync` does for each pod, is to declare that one for a moment.
const LINGER: Duration = Duration::from_secs(3);

type Outcome = OnceLock<Result<Digest, Failure>>;

/// The pulls that an application can take up again.
static STARTED: Mutex<Vec<(Name, Request, Weak<Outcome>)>> = Mutex::new(Vec::new());

/// The last pull of the declared image. Dropping it ends one that is under way, after [`LINGER`].
pub struct Attempt {
    request: Request,
    outcome: Arc<Outcome>,
    started: Instant,
    /// Since when those before have failed, and why. It stays in the status until this one ends.
    failing: Option<(Instant, Fault)>,
    /// It has failed, and the time has come for another.
    is_due: bool,
}

/// An image, and what else makes a pull of it out of date when it changes.
#[derive(Clone)]
pub struct Request {
    image: Image,
    pin: Option<Digest>,
    registries: Arc<Registries>,
    /// With `always`, an edit of the drop-in asks the registry again.
    declaration: Option<Digest>,
}

impl Request {
    pub fn new(
        image: &Image,
        pin: Option<Digest>,
        definition: &Definition,
        context: &Context,
    ) -> Self {
        let declaration = || Digest::of(definition.to_annotated_toml().as_bytes());
        Self {
            image: image.clone(),
            pin,
            registries: context.settings().registries,
            declaration: (image.pull == Pull::Always).then(declaration),
        }
    }

    fn pulls_the_same(&self, other: &Self) -> bool {
        (&self.image, self.pin, &self.registries) == (&other.image, other.pin, &other.registries)
    }
}

impl Attempt {
    fn new(request: Request, outcome: Arc<Outcome>) -> Self {
        Self { request, outcome, started: Instant::now(), failing: None, is_due: false }
    }

    /// For an image that has been had by other means.
    pub fn succeeded(request: Request, bytecode: &Bytecode) -> Option<Self> {
        let digest = bytecode.image.as_ref()?.reference.digest?;
        Some(Self::new(request, Arc::new(Ok(digest).into())))
    }

    fn serves(&self, new: &Request) -> bool {
        let old = &self.request;
        old.pulls_the_same(new) && (old.declaration == new.declaration || self.pulled().is_none())
    }

    fn pulled(&self) -> Option<Digest> {
        self.outcome.get()?.as_ref().ok().copied()
    }

    fn failure(&self) -> Option<&Failure> {
        self.outcome.get()?.as_ref().err()
    }

    fn failing_since(&self) -> Instant {
        self.failing.as_ref().map_or(self.started, |(since, _)| *since)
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
        self.pull.take_if(|attempt| match attempt.outcome.get() {
            Some(Ok(_)) => cause.has(Cause::RELOAD),
            Some(Err(_)) => cause.has(Cause::FILES),
            None => false,
        });
        if let Some(attempt) = self.pull.as_mut().filter(|_| retrying) {
            let pause = (attempt.started - attempt.failing_since()).min(LONGEST_PAUSE);
            let has_paused = attempt.started.elapsed() >= pause;
            attempt.is_due = attempt.failure().is_some_and(|it| has_paused || !it.is_lasting);
        }
    }

    pub(super) fn obtain_image(&mut self, request: &Request, cause: Cause) -> Obtained {
        self.pull.take_if(|attempt| !attempt.serves(request));
        let pulled = self.pull.as_ref().and_then(Attempt::pulled);
        let meaning = match pulled {
            _ if cause.has(Cause::REVERT) => Meaning::AsItRan,
            Some(digest) => Meaning::Pulled(digest),
            None => Meaning::ByPolicy,
        };
        match images::choose(&self.context, &self.name, &request.image, request.pin, meaning) {
            Ok(Choice::Stored(bytecode)) => {
                self.pull.take_if(|_| pulled.is_none());
                if cause.has(Cause::REVERT) {
                    // The files' own event comes next, and must not bring back what was just reverted.
                    self.pull = Attempt::succeeded(request.clone(), &bytecode);
                }
                Obtained { bytecode: Some(bytecode), pending: None }
            }
            Ok(Choice::Pull { image, meanwhile, refusal }) => {
                let mut pending = self.keep_pulling(request, image);
                if let Some(refusal) = refusal.filter(|it| !pending.message.ends_with(&it.message))
                {
                    pending = Fault::new(format!("{refusal}\n{pending}"))
                        .transient_if(pending.is_transient);
                }
                Obtained { bytecode: meanwhile, pending: Some(pending) }
            }
            Err(fault) => {
                // The store has lost what was pulled, so a retry must pull again.
                self.pull.take_if(|_| fault.is_transient);
                Obtained { bytecode: None, pending: Some(fault) }
            }
        }
    }

    /// Returns what the status says meanwhile.
    fn keep_pulling(&mut self, request: &Request, image: Image) -> Fault {
        let awaited = Fault::new(format!("pulling {}", image.reference)).awaited();
        let attempt = match self.pull.take() {
            Some(attempt) if !attempt.is_due => attempt,
            failed => {
                let failing =
                    failed.and_then(|it| Some((it.failing_since(), it.failure()?.fault.clone())));
                Attempt { failing, ..self.start_pull(request, image) }
            }
        };
        let attempt = self.pull.insert(attempt);
        let failure = attempt.failure().map(|failure| &failure.fault);
        failure.or(attempt.failing.as_ref().map(|(_, fault)| fault)).cloned().unwrap_or(awaited)
    }

    fn start_pull(&self, request: &Request, image: Image) -> Attempt {
        let (context, name) = (self.context.clone(), self.name.clone());
        let mut all = STARTED.lock();
        all.retain(|(.., outcome)| outcome.strong_count() > 0);
        let same = all.iter().filter(|(of, old, _)| *of == name && old.pulls_the_same(request));
        let under_way = same.filter_map(|(.., it)| it.upgrade()).find(|it| it.get().is_none());
        if let Some(outcome) = under_way {
            return Attempt::new(request.clone(), outcome);
        }
        let attempt = Attempt::new(request.clone(), Arc::default());
        all.push((name.clone(), request.clone(), Arc::downgrade(&attempt.outcome)));
        drop(all);
        let (progress, outcome) = (context.pulls.announce(&name, &image), attempt.outcome.clone());
        let started = thread::Builder::new().spawn(move || {
            let (is_held, held_at) =
                (|| Arc::strong_count(&outcome) > 1, Cell::new(Instant::now()));
            let is_wanted = || {
                if is_held() {
                    held_at.set(Instant::now());
                }
                held_at.get().elapsed() < LINGER
            };
            let pulled = images::pull(&context, &image, &progress, &is_wanted);
            while !is_held() && is_wanted() {
                thread::sleep(LINGER / 60);
            }
            let _ = outcome.set(pulled);
            if is_held() {
                context.jobs.wake(&name, Cause::AWAITED);
            }
        });
        if let Err(error) = started {
            let fault = Fault::new(format!("cannot start a pull: {error}"));
            let _ = attempt.outcome.set(Err(fault.into()));
        }
        attempt
    }
}
