//! Which interfaces a version's network links mean just now.

use std::{
    collections::{BTreeMap, HashMap},
    io,
    time::Instant,
};

use bpfapp_api::{NetworkHook, NetworkLink, Target, XdpMode};

use super::targets::{Source, State, Wanted};
use crate::{
    attach::Finder,
    hooks::{HookId, Member, Site},
    network::{Moving, Namespace, Network, Primary, Table, default_route},
    version::{Loaded, Version},
};

pub struct InterfaceFinder<'a> {
    network: &'a Network,
    version: &'a Version,
    /// The earlier choices, by namespace cookie.
    primaries: &'a HashMap<u64, Primary>,
    moving: Moving,
    /// Other applications' links that demand generic XDP.
    generic: Option<Vec<NetworkLink>>,
}

impl<'a> InterfaceFinder<'a> {
    pub fn new(
        network: &'a Network,
        version: &'a Version,
        primaries: &'a HashMap<u64, Primary>,
        moving: Moving,
    ) -> Self {
        Self { network, version, primaries, moving, generic: None }
    }

    pub fn add(
        &mut self,
        wanted: &mut Wanted,
        source: Source<'_>,
        link: &NetworkLink,
        loaded: &Loaded,
        finder: &mut Finder,
    ) -> io::Result<()> {
        let before = wanted.attachments.len();
        for one in link.in_each_namespace()? {
            // `*` means the others, even if our own has a name.
            let is_ours = one.netns != link.netns
                && finder.namespace(one.netns.as_ref())?.is_ok_and(|it| it.path().is_none());
            if !is_ours {
                self.add_in_namespace(wanted, source, &one, loaded, finder)?;
            }
        }
        if wanted.attachments.len() == before {
            let awaited = State::NoTarget("no network namespace has a name".into());
            wanted.attachments.push(source.attachment(link.label(&link.interfaces), awaited));
        }
        Ok(())
    }

    fn add_in_namespace(
        &mut self,
        wanted: &mut Wanted,
        source: Source<'_>,
        link: &NetworkLink,
        loaded: &Loaded,
        finder: &mut Finder,
    ) -> io::Result<()> {
        let namespace = match finder.namespace(link.netns.as_ref())? {
            Ok(namespace) => namespace,
            Err(awaited) => {
                let label = link.label(&link.interfaces);
                wanted.attachments.push(source.attachment(label, State::NoTarget(awaited)));
                return Ok(());
            }
        };
        let table = self.network.interfaces(&namespace)?;
        let primary = match link.interfaces.primary {
            true => self.primary(wanted, link, &namespace, &table)?,
            false => None,
        };
        let maps: BTreeMap<_, _> =
            self.version.maps.iter().map(|(name, map)| (name.clone(), map.id)).collect();

        let mut matched = Vec::new();
        for (&ifindex, name) in table.iter() {
            let is_primary = primary == Some(ifindex);
            if !is_primary && !link.interfaces.matches(name) {
                continue;
            }
            matched.push(name.as_str());
            let id = HookId { netns: namespace.cookie, ifindex, hook: link.hook };
            let member = Member {
                application: self.version.application().name.clone(),
                program: source.instance.program.clone(),
                program_id: loaded.id,
                blueprint: loaded.companion.unwrap_or_default(),
                maps: maps.clone(),
                frags: source.program.frags,
                priority: link.priority,
                proceed_on: link.proceed_on.clone(),
                is_chain_of_one: loaded.proceeds_alone_on.as_deref() == Some(&link.proceed_on),
                mode: link.mode,
                primary: is_primary,
            };
            let (_, members) = wanted.hooks.entry(id).or_insert_with(|| {
                let mode = self.mode_for(link, name, is_primary);
                (Site { namespace: namespace.clone(), label: link.label(name), mode }, Vec::new())
            });
            // Links that overlap and say the same run the program once.
            match members
                .iter_mut()
                .find(|other| Member { primary: is_primary, ..(*other).clone() } == member)
            {
                Some(same) => same.primary |= is_primary,
                None => members.push(member),
            }
            wanted
                .attachments
                .push(source.attachment(link.label(name), State::OnHook { id, seat: None }));
        }

        let missing = link.interfaces.missing(&matched).into_iter();
        let missing =
            missing.map(|name| (link.label(&name), format!("no interface {}", link.label(name))));
        let no_route = (link.interfaces.primary && primary.is_none())
            .then(|| (link.label("primary"), "no default route".into()));
        for (label, awaited) in missing.chain(no_route) {
            wanted.attachments.push(source.attachment(label, State::NoTarget(awaited)));
        }
        Ok(())
    }

    fn primary(
        &self,
        wanted: &mut Wanted,
        link: &NetworkLink,
        namespace: &Namespace,
        table: &Table,
    ) -> io::Result<Option<u32>> {
        if let Some(choice) = wanted.primaries.get(&namespace.cookie) {
            return Ok(choice.index());
        }
        // An application has one primary interface in a namespace, so any of its links can rule one out.
        let is_allowed = |name: &str| {
            !self.version.application().links().any(|(.., other)| {
                matches!(&other.target, Target::Network(other)
                    if other.interfaces.primary && other.netns == link.netns && other.interfaces.excludes(name))
            })
        };
        let name = default_route(namespace, is_allowed)?;
        let routed =
            table.iter().find(|(_, known)| Some(*known) == name.as_ref()).map(|(index, _)| *index);
        let exists = |index| table.get(&index).is_some_and(|name| is_allowed(name));
        let mut choice = self.primaries.get(&namespace.cookie).copied().unwrap_or_default();
        let chosen = choice.update(routed, exists, self.moving, Instant::now());
        wanted.primaries.insert(namespace.cookie, choice);
        Ok(chosen)
    }

    /// A mode cannot change without a gap, so whoever comes first must take the one that others need.
    fn mode_for(&mut self, link: &NetworkLink, name: &str, is_primary: bool) -> Option<XdpMode> {
        if link.hook != NetworkHook::Xdp {
            return None;
        }
        let application = &self.version.application().name;
        let generic =
            self.generic.get_or_insert_with(|| self.network.generic_links_besides(application));
        let applies = |other: &NetworkLink| {
            other.netns == link.netns
                && (other.interfaces.matches(name) || is_primary && other.interfaces.primary)
        };
        generic.iter().any(applies).then_some(XdpMode::Generic)
    }
}
