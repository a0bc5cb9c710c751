//! Making the kernel's links those that a version wants.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Instant,
};

use bpfapp_api::{Fault, Name, NetworkHook};
use tracing::warn;

use super::{
    starts::Starts,
    targets::{self, Attachment, State, Wanted},
};
use crate::{
    attach::{Outcome, Plug, Refusal, Switch},
    context::Context,
    hooks::{Claim, HookId, Member},
    jobs::Cause,
    network::{Moving, Primary},
    pending::Ticket,
    version::{Version, links_in, unpin_links},
    watch::{Owner, Routes},
};

/// Where a link is, whichever program is on it.
pub type Spot = (String, Option<NetworkHook>);

/// What to do about a link that fails.
pub enum OnFailure {
    /// Note it and attach the rest.
    GoOn,
    /// Give up, unless it is excused.
    Stop(Excused),
}

/// The failures that say nothing against a new version. By default there are none.
#[derive(Default)]
pub struct Excused {
    /// These have failed before.
    spots: BTreeSet<Spot>,
    /// The pods and containers that have links of ours. One that has none yet has nothing to lose,
    /// and its trouble must not keep a program from those that start after it.
    served: Option<BTreeSet<String>>,
}

impl Excused {
    pub fn new(spots: BTreeSet<Spot>, running: &[Attachment]) -> Self {
        let is_on = |it: &&Attachment| !matches!(it.state, State::NoTarget(_) | State::Failed(_));
        let served = running.iter().filter(is_on).filter_map(|link| link.workload.clone());
        Self { spots, served: Some(served.collect()) }
    }

    fn covers(&self, link: &Attachment) -> bool {
        let workload = self.served.as_ref().zip(link.workload.as_ref());
        self.spots.contains(&(link.label.clone(), link.hook))
            || workload.is_some_and(|(served, workload)| !served.contains(workload))
    }
}

pub struct Links {
    name: Name,
    context: Arc<Context>,
    /// The network hooks that may have members of ours.
    held: BTreeSet<HookId>,
    primaries: HashMap<u64, Primary>,
    resolved_at: Instant,
    /// How often each link of our own was put back, by its pin and its program.
    plugged: HashMap<(String, u32), u32>,
    /// The pins that each link had after the last pass.
    last_pins: BTreeMap<(String, String), BTreeSet<String>>,
    starts: Starts,
    /// The target whose failure has stopped the last switch, unless it is in a pod or a container.
    pub refused_by: Option<String>,
    /// Tells the hooks that this pass may be about to claim one.
    pub arrival: Option<Ticket>,
}

impl Links {
    /// `adopted` has our members of the hooks that an earlier daemon left.
    pub fn new(name: Name, context: Arc<Context>, adopted: &[(HookId, Member)]) -> Self {
        let primaries = adopted.iter().filter(|(_, member)| member.primary);
        let primaries = primaries.map(|(id, _)| (id.netns, Primary::chosen(id.ifindex))).collect();
        let held = adopted.iter().map(|(id, _)| *id).collect();
        Self {
            name,
            context,
            held,
            primaries,
            resolved_at: Instant::now(),
            plugged: HashMap::new(),
            last_pins: BTreeMap::new(),
            starts: Starts::default(),
            refused_by: None,
            arrival: None,
        }
    }

    pub fn note_claimed(&mut self, hooks: BTreeSet<HookId>) {
        self.held.extend(hooks);
    }

    /// Keeps the chains that we are in loaded, so that going back to them cannot fail.
    pub fn hold_chains(&self) -> impl Sized + use<> {
        self.context.hooks.hold_chains(&self.held)
    }

    pub fn hooks_held(&self) -> usize {
        self.held.len()
    }

    /// The ids of our members on all hooks.
    pub fn programs_on_hooks(&self) -> BTreeSet<u32> {
        let members = self.held.iter().flat_map(|id| self.context.hooks.members(*id));
        members.filter(|it| it.application == self.name).map(|it| it.program_id).collect()
    }

    pub fn has_primary_to_move(&self) -> bool {
        self.primaries.values().any(|primary| primary.due().is_some())
    }

    /// When a primary interface is due to change, or a container to be looked into.
    pub fn due(&self) -> Option<Instant> {
        // One that is overdue could not change, and is retried like any failed link.
        self.primaries
            .values()
            .filter_map(Primary::due)
            .chain(self.starts.due)
            .filter(|due| *due > self.resolved_at)
            .min()
    }

    /// Also subscribes the application to the events that would change the result.
    pub fn resolve(&mut self, version: &Version, moving: Moving) -> Wanted {
        self.resolved_at = Instant::now();
        let Context { network, watcher, jobs, units, .. } = &*self.context;
        network.follow(&self.name, Some(version.application()));
        let mut wanted = targets::resolve(&self.context, version, &self.primaries, moving);
        let routes = std::mem::take(&mut wanted.routes);
        let has_routes = !routes.is_empty();
        if watcher.follow(&Owner::Targets(self.name.clone()), routes) && has_routes {
            // A file may have come between the look and the watch.
            jobs.wake(&self.name, Cause::TARGETS);
        }
        self.starts.update(&self.name, units, &mut wanted);
        wanted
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
        if wanted.incomplete && previous.is_some() && matches!(on_failure, OnFailure::Stop(_)) {
            // A link whose target cannot be looked up would go with the previous version.
            let strict = OnFailure::Stop(Excused::default());
            wanted.attachments.iter().try_for_each(|attachment| strict.judge(attachment))?;
        }
        let (name, units) = (self.name.clone(), self.context.units.clone());
        let stop_dependants = || units.stop(&name);
        let force = cause.has(Cause::FORCE).then_some(&stop_dependants as _);
        let switch = Switch { version, previous, wanted: &wanted.pins(), force };
        let mut on_hook = BTreeMap::<_, Vec<_>>::new();
        for attachment in &mut wanted.attachments {
            match &attachment.state {
                State::OnHook { id, .. } => on_hook.entry(*id).or_default().push(attachment),
                State::Plugged { plug, .. } => {
                    let plug = plug.clone();
                    attachment.state = self.plug_in(&switch, attachment, plug.clone());
                    if attachment.has_failed() {
                        wanted.failed_pins.extend(plug.pins().cloned());
                    }
                    self.judge(attachment, on_failure)?;
                }
                _ => self.judge(attachment, on_failure)?,
            }
        }
        // A first attachment fails more readily than a swap, and is easier to take back.
        let mut hooks: Vec<_> = wanted.hooks.iter().collect();
        hooks.sort_by_key(|(id, _)| self.held.contains(id));
        for (&id, (site, members)) in hooks {
            let claim = Claim::new(&self.name, members.clone(), Some(site.clone()));
            let claim = Claim { force: cause.has(Cause::FORCE), ..claim };
            self.held.insert(id);
            let Err(cause) = self.context.hooks.claim(id, claim, &mut self.arrival) else {
                continue;
            };
            wanted.primary_failed |= members.iter().any(|member| member.primary);
            for attachment in on_hook.remove(&id).unwrap_or_default() {
                attachment.state = State::Failed(attachment.fault(&cause));
                self.judge(attachment, on_failure)?;
            }
        }
        Ok(())
    }

    fn judge(&mut self, attachment: &Attachment, on_failure: &OnFailure) -> Result<(), Fault> {
        on_failure.judge(attachment).inspect_err(|_| {
            self.refused_by = attachment.workload.is_none().then(|| attachment.label.clone());
        })
    }

    fn plug_in(&mut self, switch: &Switch<'_>, attachment: &Attachment, plug: Plug) -> State {
        let (name, mut restored) = (&self.name, 0);
        let attached = plug.attach(switch, |pin, outcome| {
            let known = self.plugged.entry((pin.into(), plug.program)).and_modify(|count| {
                if outcome == Outcome::Made {
                    *count += 1;
                    warn!(bpfapp = %name, "the link to {} was removed by another tool: restored", attachment.label);
                }
            });
            restored = restored.max(*known.or_default());
        });
        match attached {
            Ok(()) => State::Plugged { plug, restored },
            // It went while we attached, which the status shows and the next pass deals with.
            Err(_) if !plug.exists() => State::Plugged { plug, restored },
            Err(Refusal::NoTarget(message)) if attachment.optional => State::NoTarget(message),
            Err(Refusal::NoTarget(message) | Refusal::Final(message)) => {
                State::Failed(attachment.fault(&Fault::new(message)))
            }
            Err(Refusal::Failed(message)) => {
                State::Failed(attachment.fault(&Fault::new(message).transient()))
            }
        }
    }

    /// Detaches `version` from whatever is not wanted. Returns the first failure, after trying all.
    pub fn release_unwanted(
        &mut self,
        version: &Version,
        wanted: &Wanted,
        is_same_version: bool,
    ) -> Result<(), Fault> {
        if wanted.incomplete {
            return Ok(());
        }
        let keys = self.pins_to_keep(wanted);
        let is_running = |id: &u32| wanted.plugs().any(|plug| plug.program == *id);
        self.plugged.retain(|(key, program), _| keys.contains(key) && is_running(program));
        let unpin = || unpin_links(&version.links_directory(), |key| keys.contains(key));
        // The version that has just been replaced holds positions that this one may want.
        let replaced = links_in(&self.context.pins.staging(&self.name));
        let unpinned = unpin_links(&replaced, |_| is_same_version)
            .and_then(|()| unpin())
            .and_then(|()| wanted.plugs().try_for_each(|plug| plug.improve(version)))
            .and_then(|()| wanted.plugs().next().map_or(Ok(()), |_| unpin()))
            .map_err(|error| Fault::new(format!("cannot detach a link: {error}")).transient());
        // The old primary interface keeps its programs until the new one has them.
        if !(is_same_version && wanted.primary_failed) {
            self.primaries.clone_from(&wanted.primaries);
        }
        let primaries = self.primaries.clone();
        let is_kept = |id: &HookId| {
            let is_primary = primaries.get(&id.netns).and_then(Primary::index) == Some(id.ifindex);
            wanted.hooks.contains_key(id) || (wanted.primary_failed && is_primary)
        };
        self.leave_hooks(is_kept).and(unpinned)
    }

    /// A probe stays on its old file while the new one is awaited, since processes may still run it.
    fn pins_to_keep(&mut self, wanted: &Wanted) -> BTreeSet<String> {
        self.last_pins.retain(|key, _| wanted.lacking_files.contains(key));
        for attachment in &wanted.attachments {
            if let State::Plugged { plug, .. } = &attachment.state {
                self.last_pins.entry(attachment.key()).or_default().extend(plug.pins().cloned());
            }
        }
        self.last_pins.values().flatten().chain(&wanted.failed_pins).cloned().collect()
    }

    /// Leaves every network hook and stops following targets. Other links go with their version.
    pub fn release_all(&mut self) -> Result<(), Fault> {
        self.context.network.follow(&self.name, None);
        self.context.watcher.follow(&Owner::Targets(self.name.clone()), Routes::default());
        self.primaries.clear();
        self.plugged.clear();
        self.last_pins.clear();
        self.starts = Starts::default();
        self.leave_hooks(|_| false)
    }

    fn leave_hooks(&mut self, keep: impl Fn(&HookId) -> bool) -> Result<(), Fault> {
        let mut outcome = Ok(());
        self.held.retain(|id| {
            let claim = Claim::new(&self.name, Vec::new(), None);
            keep(id)
                || (self.context.hooks.claim(*id, claim, &mut self.arrival))
                    .map_err(|cause| {
                        let message = format!(
                            "cannot leave {} on interface {}: {cause}",
                            id.hook, id.ifindex
                        );
                        outcome = Err(Fault::new(message).transient());
                    })
                    .is_err()
        });
        outcome
    }
}

impl OnFailure {
    fn judge(&self, attachment: &Attachment) -> Result<(), Fault> {
        match (self, &attachment.state) {
            (Self::Stop(excused), State::Failed(fault)) if !excused.covers(attachment) => {
                Err(fault.clone())
            }
            _ => Ok(()),
        }
    }
}
