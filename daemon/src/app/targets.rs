//! Which interfaces, functions and files a version's links mean just now.

use std::{
    collections::{BTreeMap, HashMap},
    io,
    sync::Arc,
    time::Instant,
};

use bpfapp_api::{Fault, Link, Name, NetworkHook, NetworkLink, Origin, Program, Target};

use crate::{
    context::Context,
    hooks::{HookId, Member, Seat, Site},
    network::{Namespace, Primary, Table, default_route},
    probes::Probe,
    version::{Instance, Loaded, Version},
    watch::{Owner, Routes},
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
    /// Some targets could not be looked up, so nothing may be taken for unwanted.
    pub incomplete: bool,
}

pub struct Resolver<'a> {
    pub name: &'a Name,
    pub context: &'a Context,
    /// By namespace cookie.
    pub primaries: &'a mut HashMap<u64, Primary>,
    /// Take the default route as it is, with no wait for it to prove steady.
    pub at_once: bool,
}

impl Resolver<'_> {
    /// Also subscribes the application to the events that would change the result.
    pub fn resolve(&mut self, version: &Version) -> Wanted {
        let links = || version.application().links();
        let network_links = links().filter_map(|(.., link)| match &link.target {
            Target::Network(link) => Some(link.clone()),
            _ => None,
        });
        let followed = self
            .context
            .network
            .follow(self.name, network_links.collect());
        let (mut wanted, mut routes, mut used) =
            (Wanted::default(), Routes::default(), HashMap::new());
        for (name, program, link) in links() {
            let instance = Instance::new(name, Some(&link.target));
            let source = Source {
                link,
                program,
                instance: &instance,
            };
            let state = match (version.programs.get(&instance), &link.target) {
                (None, Target::Trampoline { .. }) if link.optional && version.is_whole() => {
                    State::NoTarget("this kernel has no such function".into())
                }
                (None, _) => {
                    wanted.incomplete = true;
                    State::Failed(
                        link.origin
                            .fault(format!("program {name} is no longer loaded"))
                            .passing(),
                    )
                }
                (Some(loaded), Target::Network(network)) => {
                    network.netns.iter().for_each(|path| routes.add_file(path));
                    let added = match &followed {
                        Ok(()) => {
                            self.add_interfaces(&mut wanted, source, network, *loaded, &mut used)
                        }
                        Err(error) => Err(io::Error::other(error.to_string())),
                    };
                    let Err(error) = added else { continue };
                    wanted.incomplete = true;
                    State::Failed(
                        link.origin
                            .fault(format!("cannot list the interfaces: {error}"))
                            .passing(),
                    )
                }
                (Some(loaded), target) => {
                    match Probe::find(loaded.id, &program.kind, target, |file| {
                        routes.add_file(file)
                    }) {
                        Ok(probe) => State::Probing { probe, restored: 0 },
                        Err(awaited) => State::NoTarget(awaited),
                    }
                }
            };
            wanted
                .attachments
                .push(source.attachment(link.target.to_string(), state));
        }
        if !wanted.incomplete {
            self.primaries.retain(|cookie, _| used.contains_key(cookie));
        }
        wanted
            .hooks
            .values_mut()
            .for_each(|(_, members)| members.sort_by_cached_key(Member::order));
        let has_routes = !routes.is_empty();
        if self
            .context
            .watcher
            .follow(&Owner::Targets(self.name.clone()), routes)
            && has_routes
        {
            // A file may have come between the look and the watch.
            self.context
                .jobs
                .wake(self.name, crate::jobs::Cause::TARGETS);
        }
        wanted
    }

    fn add_interfaces(
        &mut self,
        wanted: &mut Wanted,
        source: Source<'_>,
        link: &NetworkLink,
        loaded: Loaded,
        primaries: &mut HashMap<u64, Option<u32>>,
    ) -> io::Result<()> {
        let Some(namespace) = Namespace::open(link.netns.as_deref())? else {
            let awaited = format!(
                "no network namespace {}",
                link.netns.clone().unwrap_or_default().display()
            );
            let label = link.label(&link.interfaces);
            wanted
                .attachments
                .push(source.attachment(label, State::NoTarget(awaited)));
            return Ok(());
        };
        let table = self.context.network.interfaces(&namespace)?;
        if link.interfaces.primary && !primaries.contains_key(&namespace.cookie) {
            primaries.insert(namespace.cookie, self.primary(&namespace, &table)?);
        }
        let primary = (primaries.get(&namespace.cookie).copied().flatten()).filter(|index| {
            link.interfaces.primary
                && table
                    .get(index)
                    .is_some_and(|i| !link.interfaces.excludes(&i.name))
        });

        let mut matched = Vec::new();
        for (&ifindex, interface) in table.iter() {
            if primary != Some(ifindex) && !link.interfaces.matches(&interface.name) {
                continue;
            }
            matched.push(interface.name.as_str());
            let id = HookId {
                netns: namespace.cookie,
                ifindex,
                hook: link.hook,
            };
            let label = link.label(&interface.name);
            let member = Member {
                application: self.name.clone(),
                program: source.instance.program.clone(),
                program_id: loaded.id,
                image: loaded.image.unwrap_or_default(),
                frags: source.program.frags,
                priority: link.priority,
                proceed_on: link.proceed_on.clone(),
                mode: link.mode,
                primary: primary == Some(ifindex),
            };
            let site = || Site {
                namespace: namespace.clone(),
                incarnation: interface.incarnation,
                label: label.clone(),
            };
            let (_, members) = wanted
                .hooks
                .entry(id)
                .or_insert_with(|| (site(), Vec::new()));
            // Links that overlap and say the same run the program once.
            match members.iter_mut().find(|other| {
                Member {
                    primary: member.primary,
                    ..(*other).clone()
                } == member
            }) {
                Some(same) => same.primary |= member.primary,
                None => members.push(member),
            }
            wanted
                .attachments
                .push(source.attachment(label, State::OnHook { id, seat: None }));
        }

        let missing = link.interfaces.missing(&matched).into_iter();
        let missing = missing.map(|name| {
            (
                link.label(&name),
                format!("no interface {}", link.label(name)),
            )
        });
        let no_route = (link.interfaces.primary && primary.is_none())
            .then(|| (link.label("primary"), "no default route".into()));
        for (label, awaited) in missing.chain(no_route) {
            wanted
                .attachments
                .push(source.attachment(label, State::NoTarget(awaited)));
        }
        Ok(())
    }

    fn primary(&mut self, namespace: &Namespace, table: &Arc<Table>) -> io::Result<Option<u32>> {
        let name = default_route(namespace)?;
        let routed = table
            .iter()
            .find(|(_, interface)| Some(&interface.name) == name.as_ref());
        let choice = self.primaries.entry(namespace.cookie).or_default();
        let exists = |index| table.contains_key(&index);
        Ok(choice.update(
            routed.map(|(index, _)| *index),
            exists,
            self.at_once,
            Instant::now(),
        ))
    }
}

#[derive(Clone, Copy)]
struct Source<'a> {
    link: &'a Link,
    program: &'a Program,
    instance: &'a Instance,
}

impl Source<'_> {
    fn attachment(self, label: String, state: State) -> Attachment {
        let hook = match &self.link.target {
            Target::Network(link) => Some(link.hook),
            _ => None,
        };
        let (instance, origin) = (self.instance.clone(), self.link.origin.clone());
        Attachment {
            instance,
            origin,
            optional: self.link.optional,
            label,
            hook,
            state,
        }
    }
}
