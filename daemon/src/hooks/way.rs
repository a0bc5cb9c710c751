//! The ways in which the kernel can hold our one program on a network hook.

use std::{
    io,
    os::fd::BorrowedFd,
    path::{Path, PathBuf},
};

use bpfapp_api::{NetworkHook, XdpMode};
use libbpf_rs::{ProgramHandle, XdpFlags};
use libbpf_sys::{BPF_F_BEFORE, BPF_XDP};
use serde::{Deserialize, Serialize};

use super::{HookId, clsact::Filter};
use crate::{
    disk,
    network::{Namespace, tcx_side},
    pins::{self, Pinned},
};

/// Filters of different kinds cannot share a priority, so ours takes the first that will have it.
const CLSACT_PRIORITIES: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Way {
    Xdp(XdpMode),
    Tcx,
    Clsact(Filter),
}

/// What the kernel runs in our place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Presence {
    pub program: u32,
    /// False if another tool's program has got in front of it.
    pub in_place: bool,
}

/// A hook, and the means to reach it.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub id: HookId,
    pub directory: &'a Path,
    /// The namespace's file; none for the daemon's own.
    pub netns: Option<&'a Path>,
}

impl Place<'_> {
    fn link_pin(self) -> PathBuf {
        self.directory.join("link")
    }

    pub fn namespace(self) -> io::Result<Namespace> {
        Namespace::reopen(self.netns, self.id.netns)?.ok_or(nix::Error::ENODEV.into())
    }

    /// The program that our link runs, if we have a link that is attached.
    pub fn linked_program(self) -> io::Result<Option<u32>> {
        let Some(link) = pins::open_any(&self.link_pin())? else {
            return Ok(None);
        };
        bpf::running_on(&link)
    }

    /// The XDP program on the interface, whoever attached it, and its mode.
    pub fn xdp_program(self) -> io::Result<Option<(u32, XdpMode)>> {
        self.namespace()?.xdp_program(self.id.ifindex)
    }

    /// A link follows its interface into another namespace, so the interface is asked as well.
    fn presence_of_link(self) -> io::Result<Option<Presence>> {
        let Some(program) = self.linked_program()? else {
            return Ok(None);
        };
        let position = match Namespace::reopen(self.netns, self.id.netns)?
            .map(|it| it.programs(self.id.ifindex, self.id.hook))
        {
            // The namespace has lost its name, so the link is all that can be asked.
            None => Some(0),
            Some(Err(error)) if error.raw_os_error() == Some(libc::ENODEV) => None,
            Some(programs) => programs?.iter().position(|id| *id == program),
        };
        Ok(position.map(|position| Presence { program, in_place: position == 0 }))
    }
}

impl Way {
    /// The ways to try, best first.
    pub fn candidates(hook: NetworkHook, mode: Option<XdpMode>, handle: u32) -> Vec<Self> {
        match (hook, mode) {
            (NetworkHook::Xdp, Some(mode)) => vec![Self::Xdp(mode)],
            (NetworkHook::Xdp, None) => {
                vec![Self::Xdp(XdpMode::Native), Self::Xdp(XdpMode::Generic)]
            }
            _ => {
                let filters = (1..=CLSACT_PRIORITIES)
                    .map(|priority| Self::Clsact(Filter { priority, handle }));
                [Self::Tcx].into_iter().chain(filters).collect()
            }
        }
    }

    /// Whether the next candidate may work where this one failed with `error`.
    pub fn gives_way(self, error: &io::Error) -> bool {
        match (self, error.raw_os_error()) {
            // The driver lacks XDP, or cannot do it at this MTU or with these queues.
            (Self::Xdp(_), Some(libc::EOPNOTSUPP | libc::ERANGE | libc::ENOSPC)) => true,
            (_, Some(libc::EINVAL)) => true,
            _ => false,
        }
    }

    pub fn attach(self, place: Place<'_>, program: BorrowedFd<'_>) -> io::Result<()> {
        let (attach_type, flags) = match self {
            Self::Xdp(XdpMode::Native) => (BPF_XDP, XdpFlags::DRV_MODE.bits()),
            Self::Xdp(XdpMode::Generic) => (BPF_XDP, XdpFlags::SKB_MODE.bits()),
            Self::Tcx => (tcx_side(place.id.hook), BPF_F_BEFORE),
            Self::Clsact(filter) => return filter.attach(place, program),
        };
        let link = (place.namespace()?)
            .enter(|| bpf::link_to_interface(&program, place.id.ifindex, attach_type, flags))?;
        pins::replace(&link, &place.link_pin())
    }

    /// Replaces our program in one step, and gets it in front if another tool's has been put there:
    /// that one could pass a packet unseen.
    pub fn swap(self, place: Place<'_>, program: BorrowedFd<'_>) -> io::Result<()> {
        let id = bpf::id_of(&program)?;
        let present = self.presence(place)?;
        let link = match self {
            _ if present == Some(Presence { program: id, in_place: true }) => {
                return Ok(());
            }
            Self::Clsact(filter) => return filter.swap(place, program),
            _ => bpf::open_pin(&place.link_pin())?,
        };
        match present {
            Some(Presence { in_place: false, .. }) => {
                self.attach(place, program).and_then(|()| bpf::detach_link(&link))
            }
            _ => bpf::update_link(&link, &program),
        }
    }

    /// Whether a swap needs a second copy of the program: the kernel takes each once on a TCX hook.
    pub fn needs_copy(self, place: Place<'_>, program: u32) -> bool {
        self == Self::Tcx
            && self
                .presence(place)
                .is_ok_and(|found| found == Some(Presence { program, in_place: false }))
    }

    pub fn presence(self, place: Place<'_>) -> io::Result<Option<Presence>> {
        match self {
            Self::Clsact(filter) => filter.presence(place),
            _ => place.presence_of_link(),
        }
    }

    /// The hook is free when this returns; dropping the pin alone would free it some time later.
    pub fn detach(self, place: Place<'_>) -> io::Result<()> {
        match self {
            Self::Clsact(filter) if filter.presence(place)?.is_some() => filter.detach(place)?,
            _ if Pinned::Link.open(&place.link_pin())?.is_some()
                && place.linked_program()?.is_some() =>
            {
                bpf::detach_link(&bpf::open_pin(&place.link_pin())?)?
            }
            _ => {}
        }
        disk::remove_tree(&place.link_pin())
    }

    pub fn label(self) -> String {
        match self {
            Self::Xdp(mode) => mode.to_string(),
            Self::Tcx => "tcx".into(),
            Self::Clsact(_) => "clsact".into(),
        }
    }
}

/// Names another tool's program.
pub fn describe_program(id: u32) -> String {
    match ProgramHandle::from_prog_id(id) {
        Ok(program) => format!("{:?} (id {id})", program.name()),
        Err(_) => format!("id {id}"),
    }
}
