//! One network hook: what runs on it, and how that is changed in one step.

use std::{
    fs, io,
    os::fd::{AsFd, BorrowedFd},
    path::PathBuf,
    sync::Arc,
};

use bpfapp_api::{Fault, NetworkHook, XdpMode, status::ChainMember};
use bpfapp_loader::note;
use serde::{Deserialize, Serialize};
use tracing::warn;

use super::{
    HookId, Hooks, Member, Seat, Site,
    chains::{Chain, Chains, Description},
    way::{Place, Presence, Way, describe_program},
};
use crate::{pins, sys};

const FORMAT: u32 = 1;

/// Pinned under the id of the program that it describes, before that program is put on the hook.
/// So whichever program a crash leaves there, its note is found.
#[derive(Clone, Serialize, Deserialize)]
struct Note {
    format: u32,
    way: Way,
    netns: Option<PathBuf>,
    members: Vec<Member>,
    /// None for a lone XDP program, which is attached as it is.
    chain: Option<Description>,
}

struct Running {
    note: Note,
    program: u32,
    chain: Option<Arc<Chain>>,
    incarnation: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Health {
    Sound,
    /// Our link is there, but with another program, a broken chain or a filter in front.
    Altered,
    Detached,
}

pub struct Hook {
    id: HookId,
    directory: PathBuf,
    running: Option<Running>,
    restored: u32,
}

impl Hook {
    pub fn vacant(id: HookId, directory: PathBuf) -> Self {
        Self {
            id,
            directory,
            running: None,
            restored: 0,
        }
    }

    /// Reads what an earlier daemon left, and clears away the notes of programs that do not run.
    pub fn adopt(id: HookId, directory: PathBuf, chains: &Chains) -> io::Result<Self> {
        let mut hook = Self::vacant(id, directory);
        let mut notes = Vec::new();
        for program in pins::entries(&hook.directory)
            .iter()
            .filter_map(|name| name.parse().ok())
        {
            match note::read(&hook.note_pin(program)) {
                Err(error) if pins::is_shortage(&error) => return Err(error),
                read => notes.extend(
                    (read
                        .ok()
                        .and_then(|bytes| serde_json::from_slice::<Note>(&bytes).ok()))
                    .map(|note| (program, note)),
                ),
            }
        }
        let mut found = None;
        for (program, note) in &notes {
            if note
                .way
                .presence(hook.place(note))?
                .is_some_and(|found| found.program == *program)
            {
                found = Some((*program, note.clone()));
            }
        }
        let linked = Place {
            id,
            directory: &hook.directory,
            netns: None,
        }
        .linked_program()?;
        // With one note and no match, someone has detached or altered what it describes.
        let found = found
            .or_else(|| notes.pop().filter(|_| notes.is_empty()))
            .or_else(|| {
                // The note is lost. The link stays as it is until its members have claimed it again.
                let way = if id.hook == NetworkHook::Xdp {
                    Way::Xdp(XdpMode::Native)
                } else {
                    Way::Tcx
                };
                Some((
                    linked?,
                    Note {
                        format: FORMAT,
                        way,
                        netns: None,
                        members: vec![],
                        chain: None,
                    },
                ))
            });
        hook.running = found.map(|(program, note)| {
            let chain = note
                .chain
                .clone()
                .map(|chain| chains.adopt(&note.members, chain));
            Running {
                note,
                program,
                chain,
                incarnation: 0,
            }
        });
        hook.sweep();
        Ok(hook)
    }

    pub fn members(&self) -> &[Member] {
        self.running
            .as_ref()
            .map_or(&[], |running| &running.note.members)
    }

    pub fn chain(&self) -> Option<Description> {
        self.running.as_ref()?.note.chain.clone()
    }

    /// Whether a program runs here whose members are not known.
    pub fn is_unclaimed(&self) -> bool {
        self.running.is_some() && self.members().is_empty()
    }

    /// Whether the kernel runs our members on the interface at `site`.
    pub fn is_sound(&self, site: Option<&Site>) -> io::Result<bool> {
        Ok(!self.is_superseded(site) && self.health()? == Health::Sound)
    }

    pub fn seat(&self) -> Option<Seat> {
        let note = &self.running.as_ref()?.note;
        let chain = note
            .members
            .iter()
            .enumerate()
            .map(|(at, member)| ChainMember {
                application: member.application.to_string(),
                program: member.program.clone(),
                priority: member.priority,
                inlined: note
                    .chain
                    .as_ref()
                    .is_none_or(|chain| chain.inlined.get(at) == Some(&true)),
            });
        Some(Seat {
            mode: note.way.label(),
            restored: self.restored,
            chain: chain.collect(),
        })
    }

    /// Makes `members` run. On failure the hook runs what it ran. There is no `site` when members
    /// only leave.
    pub fn change(
        &mut self,
        members: Vec<Member>,
        site: Option<&Site>,
        force: bool,
        hooks: &Hooks,
    ) -> Result<(), Fault> {
        let health = self.health().map_err(|error| kernel_fault(&error))?;
        if members.is_empty() || (site.is_none() && health == Health::Detached) {
            return self.clear().map_err(|error| kernel_fault(&error));
        }
        if self.is_superseded(site) {
            self.clear().map_err(|error| kernel_fault(&error))?;
        }
        let was_lost = self.running.is_some() && health != Health::Sound;
        let attached = self.running.is_some() && health != Health::Detached;
        let outcome = self.install(members, site, attached, force, hooks);
        match (&outcome, site) {
            (Ok(()), Some(site)) if was_lost => {
                self.restored += 1;
                warn!(
                    "{} on {} was detached or altered by another tool: restored",
                    self.id.hook, site.label
                );
            }
            // Nothing runs, so no member may count on its place.
            (Err(_), _) if !attached => self.running = None,
            _ => {}
        }
        self.sweep();
        outcome
    }

    fn install(
        &mut self,
        members: Vec<Member>,
        site: Option<&Site>,
        attached: bool,
        force: bool,
        hooks: &Hooks,
    ) -> Result<(), Fault> {
        let mode = agreed_mode(&members)?;
        let (program, chain) = match &members[..] {
            [alone] if self.id.hook == NetworkHook::Xdp => (alone.program_id, None),
            _ => {
                let chain = hooks.chains.get(self.id.hook, &members, &hooks.workers)?;
                (chain.description.program, Some(chain))
            }
        };
        let descriptor = sys::program_by_id(program).map_err(|error| kernel_fault(&error))?;
        let before = self.running.as_ref();
        let mut note = Note {
            format: FORMAT,
            way: before.map_or(Way::Tcx, |before| before.note.way),
            netns: match site {
                Some(site) => site.namespace.path().map(Into::into),
                None => before.and_then(|before| before.note.netns.clone()),
            },
            members,
            chain: chain.as_ref().map(|chain| chain.description.clone()),
        };
        if self.is_unclaimed()
            && let (Way::Xdp(_), Some((_, mode))) = (note.way, self.place(&note).xdp_program())
        {
            note.way = Way::Xdp(mode);
        }
        let outcome = match (note.way, mode) {
            _ if !attached => self.attach(&mut note, program, descriptor.as_fd(), mode, hooks),
            (Way::Xdp(present), Some(wanted)) if present != wanted => {
                if !force {
                    return Err(Fault::new(format!(
                        "XDP runs in {present} mode there, and a change to {wanted} leaves the hook \
                         empty for a moment\n  allow that with `bpfappctl reload --force` or `apply --force`"
                    )));
                }
                self.reattach(&mut note, program, descriptor.as_fd(), mode, hooks)
            }
            _ => self.swap(&note, program, descriptor.as_fd()),
        };
        outcome.map_err(|error| self.explain(&note, &error))?;
        let incarnation = site.map_or(0, |site| site.incarnation);
        let incarnation = incarnation.max(before.map_or(0, |before| before.incarnation));
        self.running = Some(Running {
            note,
            program,
            chain,
            incarnation,
        });
        Ok(())
    }

    fn attach(
        &self,
        note: &mut Note,
        program: u32,
        descriptor: BorrowedFd<'_>,
        mode: Option<XdpMode>,
        hooks: &Hooks,
    ) -> io::Result<()> {
        // One member that needs a single buffer must not drag the others into generic mode.
        let mode = mode.or(spoils_frags(&note.members).map(|_| XdpMode::Native));
        let mut outcome = Ok(());
        for way in Way::candidates(self.id.hook, mode, hooks.filter_handle) {
            note.way = way;
            self.write_note(note, program)?;
            outcome = way.attach(self.place(note), descriptor);
            if !outcome.as_ref().is_err_and(|error| way.gives_way(error)) {
                break;
            }
        }
        outcome
    }

    fn swap(&self, note: &Note, program: u32, descriptor: BorrowedFd<'_>) -> io::Result<()> {
        self.write_note(note, program)?;
        if note.way.presence(self.place(note))?
            == Some(Presence {
                program,
                in_place: true,
            })
        {
            return Ok(());
        }
        note.way.swap(self.place(note), descriptor)
    }

    /// The kernel cannot change a link's mode.
    fn reattach(
        &self,
        note: &mut Note,
        program: u32,
        descriptor: BorrowedFd<'_>,
        mode: Option<XdpMode>,
        hooks: &Hooks,
    ) -> io::Result<()> {
        let Some(before) = &self.running else {
            return Ok(());
        };
        let old_program = sys::program_by_id(before.program)?;
        let old_way = note.way;
        old_way.detach(self.place(note))?;
        self.attach(note, program, descriptor, mode, hooks)
            .or_else(|error| {
                self.write_note(&before.note, before.program)?;
                old_way
                    .attach(self.place(note), old_program.as_fd())
                    .and(Err(error))
            })
    }

    fn clear(&mut self) -> io::Result<()> {
        if let Some(Running { note, .. }) = &self.running {
            note.way.detach(self.place(note))?;
        }
        (self.running, self.restored) = (None, 0);
        pins::remove(&self.directory)
    }

    fn health(&self) -> io::Result<Health> {
        let Some(running) = &self.running else {
            return Ok(Health::Detached);
        };
        Ok(
            match running.note.way.presence(self.place(&running.note))? {
                None => Health::Detached,
                Some(found) if found.program != running.program || !found.in_place => {
                    Health::Altered
                }
                Some(_) if !running.chain.as_ref().map_or(Ok(true), |c| c.is_intact())? => {
                    Health::Altered
                }
                Some(_) => Health::Sound,
            },
        )
    }

    /// Whether our link is on an earlier interface with this index, which may have moved elsewhere.
    fn is_superseded(&self, site: Option<&Site>) -> bool {
        self.running
            .as_ref()
            .zip(site)
            .is_some_and(|(ours, site)| site.incarnation > ours.incarnation)
    }

    fn explain(&self, note: &Note, error: &io::Error) -> Fault {
        let is_xdp = self.id.hook == NetworkHook::Xdp;
        let unfit = note.members.iter().find(|member| !member.frags);
        match (error.raw_os_error(), unfit) {
            (Some(libc::EBUSY | libc::EEXIST), _) if is_xdp => {
                let other = self
                    .place(note)
                    .xdp_program()
                    .map(|(id, _)| describe_program(id));
                Fault::new(format!(
                    "another tool's XDP program is there: {}\n  ours is attached once that one goes",
                    other.as_deref().unwrap_or("it is on a device above or below")
                ))
                .passing()
            }
            (Some(libc::ERANGE | libc::EINVAL | libc::EOPNOTSUPP), unfit) if is_xdp => {
                let hint = unfit.map_or(String::new(), |member| {
                    format!(
                        "\n  with a large MTU every member must take frags, and {member} does not: \
                         build it as SEC(\"xdp.frags\")"
                    )
                });
                Fault::new(format!(
                    "the driver refuses {} XDP: {error}{hint}\n  or set mode = \"generic\"",
                    note.way.label()
                ))
            }
            _ => kernel_fault(error),
        }
    }

    fn place<'a>(&'a self, note: &'a Note) -> Place<'a> {
        Place {
            id: self.id,
            directory: &self.directory,
            netns: note.netns.as_deref(),
        }
    }

    fn note_pin(&self, program: u32) -> PathBuf {
        self.directory.join(program.to_string())
    }

    fn write_note(&self, note: &Note, program: u32) -> io::Result<()> {
        let draft = self.directory.join("draft");
        pins::make_directory(&self.directory)?;
        pins::remove(&draft)?;
        note::write(&draft, &serde_json::to_vec(note)?)?;
        let pin = self.note_pin(program);
        fs::rename(&draft, &pin)
            .or_else(|_| pins::remove(&pin).and_then(|()| fs::rename(&draft, &pin)))
    }

    /// Leaves only the link and the note of the program that it runs.
    fn sweep(&self) {
        match &self.running {
            None => drop(pins::remove(&self.directory)),
            Some(running) => {
                let note = running.program.to_string();
                crate::disk::sweep(&self.directory, |name| name == "link" || *name == *note);
            }
        }
    }
}

fn kernel_fault(error: &io::Error) -> Fault {
    Fault::new(error.to_string()).passing()
}

fn agreed_mode(members: &[Member]) -> Result<Option<XdpMode>, Fault> {
    let mut demands = members
        .iter()
        .filter_map(|member| Some((member, member.mode?)));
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

/// A member that cannot take frags, among others that can.
fn spoils_frags(members: &[Member]) -> Option<&Member> {
    members
        .iter()
        .find(|member| !member.frags)
        .filter(|_| members.iter().any(|member| member.frags))
}
