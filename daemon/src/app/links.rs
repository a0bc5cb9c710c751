//! Making the kernel's links those that a version wants.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs,
    sync::Arc,
    time::Instant,
};

use bpfapp_api::{Fault, Name, NetworkHook};
use tracing::warn;

use super::targets::{Attachment, Resolver, State, Wanted};
use crate::{
    context::Context,
    hooks::{Claim, HookId},
    jobs::Cause,
    network::Primary,
    pending::Ticket,
    pins,
    probes::{Probe, Refusal},
    version::{Version, unpin_links},
    watch::{Owner, Routes},
};

/// Where a link is, whichever program is on it.
pub type Spot = (String, Option<NetworkHook>);

/// What to do about a link that fails.
pub enum OnFailure {
    /// Note it and attach the rest.
    GoOn,
    /// Give up, unless the link is at one of these spots, which have failed before.
    Stop(BTreeSet<Spot>),
}

pub struct Links {
    name: Name,
    context: Arc<Context>,
    /// The network hooks that may have members of ours.
    held: BTreeSet<HookId>,
    primaries: HashMap<u64, Primary>,
    /// The tracers that we have attached, and how often each was put back.
    probes: HashMap<String, u32>,
    /// Tells the hooks that this pass may be about to claim one.
    pub arrival: Option<Ticket>,
}

impl Links {
    /// `adopted` says of each hook that we are on whether it is on a primary interface.
    pub fn new(name: Name, context: Arc<Context>, adopted: BTreeMap<HookId, bool>) -> Self {
        let primaries = adopted.iter().filter(|(_, primary)| **primary);
        let primaries = primaries
            .map(|(id, _)| (id.netns, Primary::chosen(id.ifindex)))
            .collect();
        let held = adopted.into_keys().collect();
        Self {
            name,
            context,
            held,
            primaries,
            probes: HashMap::new(),
            arrival: None,
        }
    }

    pub fn holds_hooks(&self) -> bool {
        !self.held.is_empty()
    }

    /// When a primary interface is due to change.
    pub fn due(&self) -> Option<Instant> {
        self.primaries.values().filter_map(Primary::due).min()
    }

    pub fn resolve(&mut self, version: &Version, cause: Cause) -> Wanted {
        let (name, context, primaries) = (&self.name, &*self.context, &mut self.primaries);
        Resolver {
            name,
            context,
            primaries,
            at_once: cause.has(Cause::RELOAD),
        }
        .resolve(version)
    }

    /// Attaches `version` wherever it is wanted, in place of `previous` where that is. Whatever the
    /// result, each hook runs one of the two whole.
    pub fn attach(
        &mut self,
        version: &Version,
        previous: Option<&Version>,
        wanted: &mut Wanted,
        on_failure: &OnFailure,
        cause: Cause,
    ) -> Result<(), Fault> {
        let mut on_hook = BTreeMap::<_, Vec<_>>::new();
        for attachment in &mut wanted.attachments {
            match &attachment.state {
                State::OnHook { id, .. } => on_hook.entry(*id).or_default().push(attachment),
                State::Probing { probe, .. } => {
                    attachment.state =
                        self.attach_probe(version, previous, attachment, probe.clone());
                    on_failure.judge(attachment)?;
                }
                _ => on_failure.judge(attachment)?,
            }
        }
        // A first attachment fails more readily than a swap, and is easier to take back.
        let mut hooks: Vec<_> = wanted.hooks.iter().collect();
        hooks.sort_by_key(|(id, _)| self.held.contains(id));
        for (&id, (site, members)) in hooks {
            let claim = Claim {
                application: self.name.clone(),
                members: members.clone(),
                site: Some(site.clone()),
                force: cause.has(Cause::FORCE),
            };
            self.held.insert(id);
            let Err(cause) = self.context.hooks.claim(id, claim, &mut self.arrival) else {
                continue;
            };
            for attachment in on_hook.remove(&id).unwrap_or_default() {
                attachment.state = State::Failed(attachment.fault(&cause));
                on_failure.judge(attachment)?;
            }
        }
        Ok(())
    }

    fn attach_probe(
        &mut self,
        version: &Version,
        previous: Option<&Version>,
        attachment: &Attachment,
        probe: Probe,
    ) -> State {
        let directory = version.links_directory();
        let mut restored = self.probes.get(&probe.key).copied();
        let mut attach = || {
            if probe.is_attached(&directory)? {
                return Ok(());
            }
            if let Some(old) = previous.map(Version::links_directory)
                && probe.is_attached(&old)?
            {
                pins::make_directory(&directory)?;
                return Ok(fs::hard_link(probe.pin_in(&old), probe.pin_in(&directory))?);
            }
            probe.attach(&version.program_pin(&attachment.instance), &directory)?;
            if let Some(count) = &mut restored {
                *count += 1;
                warn!(
                    "the link to {} was removed by another tool: restored",
                    attachment.label
                );
            }
            Ok(())
        };
        match attach() {
            Ok(()) => {
                let restored = restored.unwrap_or(0);
                self.probes.insert(probe.key.clone(), restored);
                State::Probing { probe, restored }
            }
            Err(Refusal::NoTarget(message)) if attachment.optional => State::NoTarget(message),
            Err(Refusal::NoTarget(message)) => {
                State::Failed(attachment.fault(&Fault::new(message)))
            }
            Err(Refusal::Failed(message)) => {
                State::Failed(attachment.fault(&Fault::new(message).passing()))
            }
        }
    }

    /// Detaches `version` from whatever is not wanted. Returns the first failure, after trying all.
    pub fn release_unwanted(&mut self, version: &Version, wanted: &Wanted) -> Result<(), Fault> {
        if wanted.incomplete {
            return Ok(());
        }
        let keys: BTreeSet<_> = (wanted.attachments.iter())
            .filter_map(|attachment| match &attachment.state {
                State::Probing { probe, .. } => Some(probe.key.as_str()),
                _ => None,
            })
            .collect();
        self.probes.retain(|key, _| keys.contains(key.as_str()));
        let probes = unpin_links(&version.links_directory(), |key| keys.contains(key))
            .map_err(|error| Fault::new(format!("cannot detach a tracer: {error}")).passing());
        self.leave_hooks(|id| wanted.hooks.contains_key(id))
            .and(probes)
    }

    /// Leaves every network hook and stops following targets. Tracers go with their version.
    pub fn release_all(&mut self) -> Result<(), Fault> {
        let _ = self.context.network.follow(&self.name, Vec::new());
        self.context
            .watcher
            .follow(&Owner::Targets(self.name.clone()), Routes::default());
        self.primaries.clear();
        self.probes.clear();
        self.leave_hooks(|_| false)
    }

    fn leave_hooks(&mut self, keep: impl Fn(&HookId) -> bool) -> Result<(), Fault> {
        let mut outcome = Ok(());
        self.held.retain(|id| {
            let claim = Claim {
                application: self.name.clone(),
                members: vec![],
                site: None,
                force: false,
            };
            keep(id)
                || (self.context.hooks.claim(*id, claim, &mut self.arrival))
                    .map_err(|cause| {
                        let message = format!(
                            "cannot leave {} on interface {}: {cause}",
                            id.hook, id.ifindex
                        );
                        outcome = Err(Fault::new(message).passing());
                    })
                    .is_err()
        });
        outcome
    }
}

impl OnFailure {
    fn judge(&self, attachment: &Attachment) -> Result<(), Fault> {
        match (self, &attachment.state) {
            (Self::Stop(known), State::Failed(fault))
                if !known.contains(&(attachment.label.clone(), attachment.hook)) =>
            {
                Err(fault.clone())
            }
            _ => Ok(()),
        }
    }
}
