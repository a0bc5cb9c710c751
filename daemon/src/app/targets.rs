//! Which interfaces, functions and files a version's links mean just now.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use bpfapp_api::{Fault, Group, Link, NetworkHook, Origin, Program, Target};

use super::interfaces::InterfaceFinder;
use crate::{
    attach::{Finder, Plug},
    context::Context,
    hooks::{HookId, Member, Seat, Site},
    network::{Moving, Primary},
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
    /// A network link's priority, and the verdicts on which it proceeds.
    pub order: Option<(i32, Vec<&'static str>)>,
    /// The pod or the container that it is in.
    pub workload: Option<String>,
    pub unit: Option<Unit>,
    pub state: State,
}

/// The systemd unit that a link is for.
pub struct Unit {
    pub name: String,
    /// It does not start until the link is attached.
    pub waits: bool,
    /// It had no cgroup when the link was resolved.
    pub is_stopped: bool,
}

pub enum State {
    /// The seat is the last one seen.
    OnHook {
        id: HookId,
        seat: Option<Seat>,
    },
    Plugged {
        plug: Plug,
        restored: u32,
    },
    /// What is awaited.
    NoTarget(String),
    Failed(Fault),
}

impl Attachment {
    /// Whether it lets its application count as enforced.
    pub fn is_met(&self) -> bool {
        self.optional
            || self.stands_by()
            || !matches!(self.state, State::NoTarget(_) | State::Failed(_))
    }

    /// Whether its unit is stopped, and will have it in place when it starts.
    pub fn stands_by(&self) -> bool {
        self.unit.as_ref().is_some_and(|unit| {
            unit.waits
                && match &self.state {
                    State::Plugged { plug, .. } => plug.has_lost_cgroup(),
                    State::NoTarget(_) => unit.is_stopped,
                    _ => false,
                }
        })
    }

    /// Its program and its target, which stay the same from one pass to the next.
    pub fn key(&self) -> (String, String) {
        (self.instance.program.clone(), self.label.clone())
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.state, State::Failed(_))
    }

    pub fn fault(&self, cause: &Fault) -> Fault {
        let (program, label) = (&self.instance.program, &self.label);
        self.origin
            .fault(format!("cannot attach {program} to {label}: {cause}"))
            .transient_if(cause.is_transient)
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
    /// The cgroups of the containers that were looked into.
    pub containers: Vec<u64>,
    /// The probes whose files are not there, by [`Attachment::key`].
    pub lacking_files: BTreeSet<(String, String)>,
    /// The pins of the links that have failed. One that is there from before stays.
    pub failed_pins: BTreeSet<String>,
    /// Some targets could not be looked up, so nothing may be taken for unwanted.
    pub incomplete: bool,
}

impl Wanted {
    pub fn plugs(&self) -> impl Iterator<Item = &Plug> {
        self.attachments.iter().filter_map(|attachment| match &attachment.state {
            State::Plugged { plug, .. } => Some(plug),
            _ => None,
        })
    }

    /// The names of the version's own links.
    pub fn pins(&self) -> BTreeSet<String> {
        self.plugs().flat_map(Plug::pins).cloned().collect()
    }
}

/// Changes nothing.
pub fn resolve(
    context: &Context,
    version: &Version,
    primaries: &HashMap<u64, Primary>,
    moving: Moving,
) -> Wanted {
    let mut interfaces = InterfaceFinder::new(&context.network, version, primaries, moving);
    let (mut wanted, mut finder) = (Wanted::default(), Finder::new(context, version));
    for (name, program, link) in version.application().links() {
        let instance = Instance::new(name, Some(&link.target));
        let source = Source { link, program, instance: &instance };
        let unknown = |message: String| State::Failed(link.origin.fault(message).transient());
        let state = match (version.programs.get(&instance), &link.target) {
            (None, _) if link.optional && version.is_whole() => {
                State::NoTarget("this kernel lacks it".into())
            }
            (None, _) => unknown(format!("program {name} is no longer loaded")),
            (Some(loaded), Target::Network(network)) => {
                let Err(error) = interfaces.add(&mut wanted, source, network, loaded, &mut finder)
                else {
                    continue;
                };
                unknown(format!("cannot list the interfaces: {error}"))
            }
            (Some(_), target) => match finder.find(name, &program.kind, target) {
                Ok(targets) => {
                    let is_stopped =
                        target.group().is_some_and(|group| finder.cgroup(group).is_err());
                    for (label, found) in targets {
                        let state = found.map_or_else(State::NoTarget, |points| State::Plugged {
                            plug: Plug::new(version, &instance, points),
                            restored: 0,
                        });
                        let mut attachment = source.attachment(label, state);
                        attachment.unit.iter_mut().for_each(|unit| unit.is_stopped = is_stopped);
                        wanted.lacking_files.extend(finder.lacks_file.then(|| attachment.key()));
                        wanted.attachments.push(attachment);
                    }
                    continue;
                }
                Err(error) => unknown(format!("cannot look for {target}: {error}")),
            },
        };
        wanted.incomplete |= matches!(state, State::Failed(_));
        wanted.attachments.push(source.attachment(link.target.to_string(), state));
    }
    (wanted.routes, wanted.containers) = (finder.routes, finder.containers);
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
        let (hook, order) = match &self.link.target {
            Target::Network(link) => (Some(link.hook), Some((link.priority, link.proceeds()))),
            _ => (None, None),
        };
        let workload = self.link.target.workload().map(Into::into);
        let (instance, origin) = (self.instance.clone(), self.link.origin.clone());
        let unit = match self.link.target.group() {
            Some(Group::Unit(name)) => {
                Some(Unit { name: name.clone(), waits: false, is_stopped: false })
            }
            _ => None,
        };
        let optional = self.link.optional;
        Attachment { instance, origin, optional, label, hook, order, workload, unit, state }
    }
}
