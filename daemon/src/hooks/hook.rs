//! One network hook: what runs on it, and how that is changed in one step.

use std::{
    collections::BTreeSet,
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::PathBuf,
    sync::Arc,
};

use bpfapp_api::{Fault, NetworkHook, XdpMode, status::ChainMember};
use parking_lot::RwLockUpgradableReadGuard;
use tracing::warn;

use super::{
    HookId, Hooks, Member, Seat, Site,
    chains::{Chain, Chains},
    note::Note,
    way::{Place, Way, describe_program},
};
use crate::disk;

#[derive(Clone, Copy, PartialEq)]
enum Health {
    Sound,
    /// Ours is there, but with another program, a broken chain or another tool's program in front.
    Altered,
    Detached,
}

/// The sole right to change a hook. Statuses can still be read, up to the change itself.
pub type Turn<'a> = RwLockUpgradableReadGuard<'a, Hook>;

/// The loaded program that runs some members, and the mode that they demand.
struct Linked {
    mode: Option<XdpMode>,
    program: u32,
    descriptor: OwnedFd,
    chain: Option<Arc<Chain>>,
}

pub struct Hook {
    id: HookId,
    directory: PathBuf,
    running: Option<Note>,
    pub chain: Option<Arc<Chain>>,
    restored: u32,
}

impl Hook {
    pub fn vacant(id: HookId, directory: PathBuf) -> Self {
        Self { id, directory, running: None, chain: None, restored: 0 }
    }

    /// Takes over what an earlier daemon left.
    pub fn adopt(id: HookId, directory: PathBuf, chains: &Chains) -> io::Result<Self> {
        let running = Note::recover(id, &directory)?;
        let chain = running
            .as_ref()
            .and_then(|note| Some(chains.adopt(&note.members, note.chain.clone()?)));
        let hook = Self { running, chain, ..Self::vacant(id, directory) };
        hook.sweep();
        Ok(hook)
    }

    pub fn members(&self) -> &[Member] {
        self.running.as_ref().map_or(&[], |note| &note.members)
    }

    /// Whether a program runs here whose members are not known.
    pub fn is_unclaimed(&self) -> bool {
        self.running.is_some() && self.members().is_empty()
    }

    /// Whether the kernel runs our members, before anything else.
    pub fn is_sound(&self, site: Option<&Site>) -> io::Result<bool> {
        Ok(self.health(site)? == Health::Sound)
    }

    pub fn survey(&self) -> Option<super::Survey> {
        let Note { program, netns, members, .. } = self.running.clone()?;
        Some(super::Survey { id: self.id, netns, program, members })
    }

    pub fn seat(&self) -> Option<Seat> {
        let note = self.running.as_ref()?;
        let chain = note.members.iter().enumerate().map(|(at, member)| ChainMember {
            application: member.application.to_string(),
            program: member.program.clone(),
            priority: member.priority,
            inlined: note.chain.as_ref().is_none_or(|chain| chain.inlined.get(at) == Some(&true)),
        });
        Some(Seat { mode: note.way.label(), restored: self.restored, chain: chain.collect() })
    }

    /// Makes `members` run. On failure the hook runs what it ran. There is no `site` when members
    /// only leave.
    pub fn change(
        turn: &mut Turn<'_>,
        members: Vec<Member>,
        site: Option<&Site>,
        force: bool,
        hooks: &Hooks,
    ) -> Result<(), Fault> {
        let health = turn.health(site).map_err(kernel_fault)?;
        if members.is_empty() || (site.is_none() && health == Health::Detached) {
            return turn.with_upgraded(Self::clear).map_err(kernel_fault);
        }
        let linked = turn.link(&members, hooks)?;
        let was_lost = turn.running.is_some() && health != Health::Sound;
        let restored = turn.restored + u32::from(was_lost);
        turn.with_upgraded(|hook| {
            if health == Health::Detached {
                // Our link may be on an earlier interface with this index, which has moved elsewhere.
                hook.clear().map_err(kernel_fault)?;
            }
            let outcome = hook.install(members, linked, site, force, hooks);
            // A directory that was cleared has nothing left over.
            if outcome.is_err() || health != Health::Detached {
                hook.sweep();
            }
            outcome.map(|()| hook.restored = restored)
        })?;
        if let Some(Site { label, .. }) = site.filter(|_| was_lost) {
            let hook = turn.id.hook;
            for bpfapp in BTreeSet::from_iter(turn.members().iter().map(|it| &it.application)) {
                warn!(%bpfapp, "{hook} on {label} was detached or altered by another tool: restored");
            }
        }
        Ok(())
    }

    /// Takes as long as the verifier does.
    fn link(&self, members: &[Member], hooks: &Hooks) -> Result<Linked, Fault> {
        let mode = agreed_mode(members)?;
        let is_usable = |program| {
            !self.running.as_ref().is_some_and(|it| it.way.needs_copy(self.place(it), program))
        };
        let open = |program, chain| {
            let descriptor = bpf::program_by_id(program).map_err(kernel_fault)?;
            Ok(Linked { mode, program, descriptor, chain })
        };
        match members {
            [alone] if self.id.hook == NetworkHook::Xdp => open(alone.program_id, None),
            // A chain does not keep its members loaded, so the program may have gone with its pin.
            [alone]
                if alone.is_chain_of_one
                    && is_usable(alone.program_id)
                    && let Ok(linked) = open(alone.program_id, None) =>
            {
                Ok(linked)
            }
            _ => {
                let chain = hooks.chains.get(self.id.hook, members, is_usable, &hooks.workers)?;
                open(chain.description.program, Some(chain))
            }
        }
    }

    fn install(
        &mut self,
        members: Vec<Member>,
        Linked { mode, program, descriptor, chain }: Linked,
        site: Option<&Site>,
        force: bool,
        hooks: &Hooks,
    ) -> Result<(), Fault> {
        let descriptor = descriptor.as_fd();
        let mut note = self.running.clone().unwrap_or(Note::new(program, Way::Tcx));
        (note.program, note.members) = (program, members);
        note.chain = chain.as_ref().map(|chain| chain.description.clone());
        if let Some(site) = site {
            note.netns = site.namespace.path().map(Into::into);
        }
        if self.is_unclaimed()
            && let (Way::Xdp(_), Ok(Some((_, mode)))) = (note.way, self.place(&note).xdp_program())
        {
            note.way = Way::Xdp(mode);
        }
        let outcome = match (&self.running, note.way, mode) {
            (None, ..) => {
                let mode = mode.or(site.and_then(|site| site.mode));
                self.attach(&mut note, descriptor, mode, hooks)
            }
            (Some(before), Way::Xdp(present), Some(wanted)) if present != wanted => {
                if !force {
                    return Err(Fault::new(format!(
                        "XDP runs in {present} mode there, and a change to {wanted} leaves the hook \
                         empty for a moment\n  allow that with `bpfappctl reload --force` or `apply --force`"
                    )));
                }
                before
                    .members
                    .iter()
                    .try_for_each(|member| hooks.units.stop(&member.application))?;
                self.reattach(before, &mut note, descriptor, mode, hooks)
            }
            _ => (note.write(&self.directory))
                .and_then(|()| note.way.swap(self.place(&note), descriptor)),
        };
        outcome.map_err(|error| self.explain(&note, error))?;
        (self.running, self.chain) = (Some(note), chain);
        Ok(())
    }

    fn attach(
        &self,
        note: &mut Note,
        program: BorrowedFd<'_>,
        mode: Option<XdpMode>,
        hooks: &Hooks,
    ) -> io::Result<()> {
        let takes_frags = |frags| note.members.iter().any(|member| member.frags == frags);
        let is_mixed = takes_frags(true) && takes_frags(false);
        let mut outcome = Ok(());
        for way in Way::candidates(self.id.hook, mode, hooks.filter_handle) {
            note.way = way;
            note.write(&self.directory)?;
            outcome = way.attach(self.place(note), program);
            let Err(error) = &outcome else { break };
            // One member that needs a single buffer must not drag the others into generic mode.
            let drags_others = is_mixed
                && matches!(way, Way::Xdp(_))
                && error.raw_os_error() != Some(libc::EOPNOTSUPP);
            if drags_others || !way.gives_way(error) {
                break;
            }
        }
        outcome
    }

    /// The kernel cannot change a link's mode.
    fn reattach(
        &self,
        before: &Note,
        note: &mut Note,
        program: BorrowedFd<'_>,
        mode: Option<XdpMode>,
        hooks: &Hooks,
    ) -> io::Result<()> {
        let (old_program, old_way) = (bpf::program_by_id(before.program)?, note.way);
        old_way.detach(self.place(note))?;
        self.attach(note, program, mode, hooks).or_else(|error| {
            before.write(&self.directory)?;
            old_way.attach(self.place(note), old_program.as_fd()).and(Err(error))
        })
    }

    fn clear(&mut self) -> io::Result<()> {
        if let Some(note) = &self.running {
            note.way.detach(self.place(note))?;
        }
        (self.running, self.chain, self.restored) = (None, None, 0);
        disk::remove_tree(&self.directory)
    }

    fn health(&self, site: Option<&Site>) -> io::Result<Health> {
        let Some(note) = &self.running else {
            return Ok(Health::Detached);
        };
        let netns = site.map_or(note.netns.as_deref(), |site| site.namespace.path());
        let is_intact = || self.chain.as_ref().map_or(Ok(true), |chain| chain.is_intact());
        Ok(match note.way.presence(Place { netns, ..self.place(note) })? {
            None => Health::Detached,
            Some(found) if found.program == note.program && found.in_place && is_intact()? => {
                Health::Sound
            }
            Some(_) => Health::Altered,
        })
    }

    fn explain(&self, note: &Note, error: io::Error) -> Fault {
        match (note.way, error.raw_os_error()) {
            (Way::Xdp(_), Some(libc::EBUSY | libc::EEXIST)) => {
                let other = match self.place(note).xdp_program() {
                    Ok(Some((id, _))) => describe_program(id),
                    _ => "it is on a device above or below".into(),
                };
                let remedy = "ours is attached once that one goes";
                Fault::new(format!("another tool's XDP program is there: {other}\n  {remedy}"))
                    .transient()
            }
            // The kernel gives the same error for an interface that has gone as for a driver's refusal.
            (Way::Xdp(_), Some(libc::EINVAL)) if self.place(note).xdp_program().is_err() => {
                Fault::new("the interface has gone").transient()
            }
            (Way::Xdp(mode), Some(libc::ERANGE | libc::EINVAL | libc::EOPNOTSUPP)) => {
                let unfit = note.members.iter().find(|member| !member.frags);
                let hint = unfit.map_or(String::new(), |member| {
                    format!(
                        "\n  if the MTU is large, every member must take frags, and {member} does not: \
                         build it as SEC(\"xdp.frags\")"
                    )
                });
                Fault::new(format!(
                    "the driver refuses {mode} XDP: {error}\n  set mode = \"generic\"{hint}"
                ))
            }
            _ => kernel_fault(error),
        }
    }

    fn place<'a>(&'a self, note: &'a Note) -> Place<'a> {
        note.place(self.id, &self.directory)
    }

    fn sweep(&self) {
        match &self.running {
            None => drop(disk::remove_tree(&self.directory)),
            Some(note) => note.sweep(&self.directory),
        }
    }
}

fn kernel_fault(error: io::Error) -> Fault {
    Fault::new(error.to_string()).transient()
}

fn agreed_mode(members: &[Member]) -> Result<Option<XdpMode>, Fault> {
    let mut demands = members.iter().filter_map(|member| Some((member, member.mode?)));
    let Some((first, mode)) = demands.next() else {
        return Ok(None);
    };
    match demands.find(|(_, other)| *other != mode) {
        None => Ok(Some(mode)),
        Some((second, other)) => Err(Fault::new(format!(
            "{first} wants {mode} XDP and {second} wants {other}\n  the programs on one interface share a mode"
        ))),
    }
}
