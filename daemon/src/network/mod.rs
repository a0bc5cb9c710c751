//! The interfaces of each namespace in use, kept up to date by events.
//!
//! A socket inside a namespace would keep it alive. So both of ours are in the daemon's own, and
//! one of them listens to the others through their namespace ids.

mod namespace;
mod netlink;
mod primary;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    io,
    os::fd::{AsFd, BorrowedFd},
    sync::Arc,
};

use bpfapp_api::{Application, Name, Netns, NetworkLink, XdpMode};
pub use namespace::{Namespace, tcx_side};
pub use netlink::TcFilter;
use netlink::{Message, Socket};
use nix::sys::socket::{setsockopt, sockopt::RcvBufForce};
use parking_lot::Mutex;
pub use primary::{Moving, Primary, default_route};
use tokio::sync::Notify;

use crate::{
    jobs::{Cause, Jobs},
    sys,
};

const EVENT_BUFFER_BYTES: usize = 4 << 20;

/// A namespace's interfaces: names by index.
pub type Table = BTreeMap<u32, String>;

pub struct Network {
    own_events: Socket,
    other_events: Socket,
    state: Mutex<State>,
    jobs: Jobs,
    /// Fires once an application names a namespace: from then on, mounts matter.
    pub namespaces_in_use: Notify,
}

#[derive(Default)]
struct State {
    /// By namespace id; `None` is the daemon's own.
    tables: HashMap<Option<i32>, Arc<Table>>,
    ids: HashMap<u64, i32>,
    followers: HashMap<Name, Box<[NetworkLink]>>,
}

/// What a batch of events touched.
#[derive(Default)]
struct Changes {
    names: BTreeSet<String>,
    routes: bool,
    namespaces: bool,
    unknown: bool,
}

impl Network {
    pub fn new(jobs: Jobs) -> io::Result<Self> {
        let (own_events, other_events) = (Socket::open()?, Socket::open()?);
        for socket in [&own_events, &other_events] {
            setsockopt(socket, RcvBufForce, &EVENT_BUFFER_BYTES)?;
        }
        sys::set_netlink_option(&other_events, libc::NETLINK_LISTEN_ALL_NSID, 1)?;
        let (state, namespaces_in_use) = Default::default();
        Ok(Self { own_events, other_events, state, jobs, namespaces_in_use })
    }

    pub fn sockets(&self) -> [BorrowedFd<'_>; 2] {
        [self.own_events.as_fd(), self.other_events.as_fd()]
    }

    /// From now on `name` is woken by the events that matter to `application`.
    pub fn follow(&self, name: &Name, application: Option<&Application>) {
        let links = application.into_iter().flat_map(Application::links);
        let links: Box<[_]> = links.filter_map(|(.., link)| link.target.network()).collect();
        let needs: BTreeSet<_> =
            links.iter().map(|link| (link.netns.is_some(), link.interfaces.primary)).collect();
        if let Err(error) = needs
            .into_iter()
            .try_for_each(|(elsewhere, primary)| self.subscribe(elsewhere, primary))
        {
            tracing::warn!(bpfapp = %name, "cannot follow the network: {error}");
        }
        let followers = &mut self.state.lock().followers;
        if links.is_empty() {
            followers.remove(name);
        } else {
            followers.insert(name.clone(), links);
        }
    }

    /// Events that matter to nobody are never subscribed to.
    fn subscribe(&self, elsewhere: bool, primary: bool) -> io::Result<()> {
        let routes = [libc::RTNLGRP_IPV4_ROUTE, libc::RTNLGRP_IPV6_ROUTE];
        for group in routes.into_iter().filter(|_| primary).chain([libc::RTNLGRP_LINK]) {
            // A path may lead to our own namespace too.
            self.own_events.subscribe(group)?;
            if elsewhere {
                self.other_events.subscribe(group)?;
            }
        }
        if elsewhere {
            self.own_events.subscribe(libc::RTNLGRP_NSID)?;
            self.namespaces_in_use.notify_one();
        }
        Ok(())
    }

    /// The applications that select an interface of the daemon's own namespace by its name.
    pub fn followers_of(&self, ifindex: u32) -> io::Result<Vec<Name>> {
        let table = Namespace::open(None)?.map(|own| self.interfaces(&own)).transpose()?;
        let Some(interface) = table.as_ref().and_then(|table| table.get(&ifindex)) else {
            return Ok(Vec::new());
        };
        let state = self.state.lock();
        let followers = state
            .followers
            .iter()
            .filter(|(_, links)| links.iter().any(|link| link.interfaces.matches(interface)));
        Ok(followers.map(|(name, _)| name.clone()).collect())
    }

    pub fn generic_links_besides(&self, application: &Name) -> Vec<NetworkLink> {
        let state = self.state.lock();
        let others = state
            .followers
            .iter()
            .filter(|(name, _)| *name != application)
            .flat_map(|(_, links)| links);
        others.filter(|link| link.mode == Some(XdpMode::Generic)).cloned().collect()
    }

    /// The interfaces of a namespace as they are now.
    pub fn interfaces(&self, namespace: &Namespace) -> io::Result<Arc<Table>> {
        let mut state = self.state.lock();
        self.catch_up_locked(&mut state);
        let id = match (namespace.file(), state.ids.get(&namespace.cookie)) {
            (None, _) => None,
            (Some(_), Some(id)) => Some(*id),
            (Some(file), None) => Some(Socket::open()?.assign_namespace_id(file)?),
        };
        if let Some(table) = state.tables.get(&id) {
            return Ok(table.clone());
        }
        // Without its events, the table would stay as it is now.
        self.subscribe(id.is_some(), false)?;
        let listed = namespace.enter(Socket::open)?.interfaces()?.into_iter();
        let named = |message| match message {
            Message::Interface { index, name, .. } => Some((index, name)),
            _ => None,
        };
        let table: Arc<Table> = Arc::new(listed.filter_map(named).collect());
        state.ids.extend(id.map(|id| (namespace.cookie, id)));
        state.tables.insert(id, table.clone());
        self.catch_up_locked(&mut state);
        Ok(state.tables.get(&id).cloned().unwrap_or(table))
    }

    /// Takes in the queued events, and wakes the applications that they concern.
    pub fn catch_up(&self) {
        self.catch_up_locked(&mut self.state.lock());
    }

    /// A namespace may have been given a name, or have lost it.
    pub fn mounts_changed(&self) {
        self.wake(&self.state.lock(), &Changes { namespaces: true, ..Changes::default() });
    }

    fn catch_up_locked(&self, state: &mut State) {
        let mut changes = Changes::default();
        let others = self.other_events.drain(|id, event| {
            if id.is_some() {
                state.take_in(id, event, &mut changes);
            }
        });
        let own = self.own_events.drain(|_, event| state.take_in(None, event, &mut changes));
        if own.and(others).is_err() {
            state.tables.clear();
            state.ids.clear();
            changes.unknown = true;
        }
        self.wake(state, &changes);
    }

    fn wake(&self, state: &State, changes: &Changes) {
        if changes.names.is_empty() && !(changes.routes || changes.namespaces || changes.unknown) {
            return;
        }
        let concerns = |link: &NetworkLink| {
            changes.unknown
                || (changes.routes && link.interfaces.primary)
                || (changes.namespaces && matches!(link.netns, Some(Netns::File(_))))
                || changes.names.iter().any(|name| link.interfaces.matches(name))
        };
        for (name, _) in state.followers.iter().filter(|(_, links)| links.iter().any(concerns)) {
            self.jobs.wake(name, Cause::TARGETS);
        }
    }
}

impl State {
    fn take_in(&mut self, id: Option<i32>, event: Message, changes: &mut Changes) {
        if let Message::NamespaceGone(gone) = event {
            changes.namespaces |= self.tables.remove(&Some(gone)).is_some();
            return self.ids.retain(|_, id| *id != gone);
        }
        let Some(table) = self.tables.get_mut(&id) else {
            return;
        };
        // The routes of an interface that goes down vanish with no event of their own.
        changes.routes = true;
        match event {
            Message::Interface { index, name, .. } if table.get(&index) != Some(&name) => {
                changes.names.insert(name.clone());
                changes.names.extend(Arc::make_mut(table).insert(index, name));
            }
            Message::InterfaceGone { index } => {
                changes.names.extend(Arc::make_mut(table).remove(&index))
            }
            _ => {}
        }
    }
}
