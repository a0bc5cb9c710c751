//! The ways in which the kernel can hold our one program on a network hook.

use std::{
    io,
    os::fd::BorrowedFd,
    path::{Path, PathBuf},
};

use bpfapp_api::{NetworkHook, XdpMode};
use libbpf_rs::{ProgramHandle, XdpFlags};
use libbpf_sys::{BPF_F_BEFORE, BPF_TCX_EGRESS, BPF_TCX_INGRESS, BPF_XDP};
use serde::{Deserialize, Serialize};

use super::{HookId, clsact::Filter};
use crate::{
    network::Namespace,
    pins::{self, Pinned},
    sys,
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
    /// False for a filter that another has got in front of.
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
        let Some(link) = Pinned::Link.open(&self.link_pin())? else {
            return Ok(None);
        };
        let facts = sys::link_facts(&link)?;
        Ok(facts.attached.then_some(facts.program))
    }

    /// The XDP program on the interface, whoever attached it, and its mode.
    pub fn xdp_program(self) -> Option<(u32, XdpMode)> {
        let query = |namespace: Namespace| namespace.enter(|| sys::xdp_programs(self.id.ifindex));
        let found = self.namespace().and_then(query).ok()?;
        [
            (found.drv_prog_id, XdpMode::Native),
            (found.skb_prog_id, XdpMode::Generic),
        ]
        .into_iter()
        .find(|(id, _)| *id != 0)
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
        let (attach_type, flags) = match (self, place.id.hook) {
            (Self::Xdp(XdpMode::Native), _) => (BPF_XDP, XdpFlags::DRV_MODE.bits()),
            (Self::Xdp(XdpMode::Generic), _) => (BPF_XDP, XdpFlags::SKB_MODE.bits()),
            (Self::Tcx, NetworkHook::Egress) => (BPF_TCX_EGRESS, BPF_F_BEFORE),
            (Self::Tcx, _) => (BPF_TCX_INGRESS, BPF_F_BEFORE),
            (Self::Clsact(filter), _) => return filter.attach(place, program),
        };
        let link = (place.namespace()?)
            .enter(|| sys::link_to_interface(&program, place.id.ifindex, attach_type, flags))?;
        pins::replace(&link, &place.link_pin())
    }

    /// Replaces our program in one step.
    pub fn swap(self, place: Place<'_>, program: BorrowedFd<'_>) -> io::Result<()> {
        match self {
            Self::Clsact(filter) => filter.swap(place, program),
            _ => sys::update_link(&sys::open_pin(&place.link_pin())?, &program),
        }
    }

    pub fn presence(self, place: Place<'_>) -> io::Result<Option<Presence>> {
        match self {
            Self::Clsact(filter) => filter.presence(place),
            _ => Ok(place.linked_program()?.map(|program| Presence {
                program,
                in_place: true,
            })),
        }
    }

    /// The hook is free when this returns; dropping the pin alone would free it some time later.
    pub fn detach(self, place: Place<'_>) -> io::Result<()> {
        match self {
            _ if self.presence(place)?.is_none() => {}
            Self::Clsact(filter) => filter.detach(place)?,
            _ => sys::detach_link(&sys::open_pin(&place.link_pin())?)?,
        }
        pins::remove(&place.link_pin())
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
