//! Which interfaces, functions and files a version's links mean just now.

use std::collections::{BTreeMap, HashMap};

use bpfapp_api::{Fault, Link, NetworkHook, Origin, Program, Target};

use super::interfaces::InterfaceFinder;
use crate::{
    context::Context,
    hooks::{HookId, Member, Seat, Site},
    network::Primary,
    probes::Probe,
    version::{Instance, Version},
    watch::Routes,
};

/// One program on one target, or the lack of a target.
pub struct Attachment {
    pub instance: Instance,
    pub origin: Origin,
    pub optional: bool,
    pub label: String,
    pub hook: Option<NetworkHook>,
    pub state: State,
}

pub enum State {
    /// The seat is the last one seen.
    OnHook {
        id: HookId,
        seat: Option<Seat>,
    },
    Probing {
        probe: Probe,
        restored: u32,
    },
    /// What is awaited.
    NoTarget(String),
    Failed(Fault),
}

impl Attachment {
    /// Whether it lets its application count as enforced.
    pub fn is_met(&self) -> bool {
        self.optional || !matches!(self.state, State::NoTarget(_) | State::Failed(_))
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.state, State::Failed(_))
    }

    pub fn fault(&self, cause: &Fault) -> Fault {
        let (program, label) = (&self.instance.program, &self.label);
        self.origin
            .fault(format!("cannot attach {program} to {label}: {cause}"))
            .passing_if(cause.can_pass)
    }
}

/// What a version wants. Its attachments have the states that they will have if all goes well.
#[derive(Default)]
pub struct Wanted {
    pub attachments: Vec<Attachment>,
    pub hooks: BTreeMap<HookId, (Site, Vec<Member>)>,
    /// The choices of primary interface, by namespace cookie.
    pub primaries: HashMap<u64, Primary>,
    /// A primary interface has refused its programs.
    pub primary_failed: bool,
    /// The files that would change the result.
    pub routes: Routes,
    /// Some targets could not be looked up, so nothing may be taken for unwanted.
    pub incomplete: bool,
}

/// Changes nothing. With `at_once`, a default route need not prove steady.
pub fn resolve(
    context: &Context,
    version: &Version,
    primaries: &HashMap<u64, Primary>,
    at_once: bool,
) -> Wanted {
    let mut interfaces = InterfaceFinder::new(&context.network, version, primaries, at_once);
    let mut wanted = Wanted::default();
    for (name, program, link) in version.application().links() {
        let instance = Instance::new(name, Some(&link.target));
        let source = Source { link, program, instance: &instance };
        let unknown = |message: String| State::Failed(link.origin.fault(message).passing());
        let state = match (version.programs.get(&instance), &link.target) {
            (None, Target::Trampoline { .. }) if link.optional && version.is_whole() => {
                State::NoTarget("this kernel has no such function".into())
            }
            (None, _) => unknown(format!("program {name} is no longer loaded")),
            (Some(loaded), Target::Network(network)) => {
                network.netns.iter().for_each(|path| wanted.routes.add_file(path));
                let Err(error) = interfaces.add(&mut wanted, source, network, *loaded) else {
                    continue;
                };
                unknown(format!("cannot list the interfaces: {error}"))
            }
            (Some(loaded), target) => {
                match Probe::find(loaded.id, &program.kind, target, |file| {
                    wanted.routes.add_file(file)
                }) {
                    Ok(probe) => State::Probing { probe, restored: 0 },
                    Err(awaited) => State::NoTarget(awaited),
                }
            }
        };
        wanted.incomplete |= matches!(state, State::Failed(_));
        wanted.attachments.push(source.attachment(link.target.to_string(), state));
    }
    wanted.hooks.values_mut().for_each(|(_, members)| members.sort_by_cached_key(Member::order));
    wanted
}

#[derive(Clone, Copy)]
pub struct Source<'a> {
    link: &'a Link,
    pub program: &'a Program,
    pub instance: &'a Instance,
}

impl Source<'_> {
    pub fn attachment(self, label: String, state: State) -> Attachment {
        let hook = match &self.link.target {
            Target::Network(link) => Some(link.hook),
            _ => None,
        };
        let (instance, origin) = (self.instance.clone(), self.link.origin.clone());
        Attachment { instance, origin, optional: self.link.optional, label, hook, state }
    }
}
