//! The ways in which the kernel can hold our one program on a network hook.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd},
    path::{Path, PathBuf},
};

use bpfapp_api::{NetworkHook, XdpMode};
use libbpf_rs::{ProgramHandle, TC_EGRESS, TC_INGRESS, TcHook, Xdp, XdpFlags};
use libbpf_sys::{BPF_F_BEFORE, BPF_TCX_EGRESS, BPF_TCX_INGRESS, BPF_XDP};
use serde::{Deserialize, Serialize};

use super::HookId;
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
    /// A filter, for kernels before 6.6. It has no link to pin; its handle marks it as ours.
    Clsact {
        priority: u32,
        handle: u32,
    },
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

    fn namespace(self) -> io::Result<Namespace> {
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
        let query = || {
            // The query takes a program and does not use it.
            let unused = io::stdin();
            Xdp::new(unused.as_fd())
                .query(self.id.ifindex as i32, XdpFlags::NONE)
                .map_err(os_error)
        };
        let found = self
            .namespace()
            .and_then(|namespace| namespace.enter(query))
            .ok()?;
        [
            (found.drv_prog_id, XdpMode::Native),
            (found.skb_prog_id, XdpMode::Generic),
        ]
        .into_iter()
        .find(|(id, _)| *id != 0)
    }

    fn with_filter<T>(
        self,
        program: BorrowedFd<'_>,
        (priority, handle): (u32, u32),
        work: impl FnOnce(&mut TcHook) -> libbpf_rs::Result<T>,
    ) -> io::Result<T> {
        let side = if self.id.hook == NetworkHook::Egress {
            TC_EGRESS
        } else {
            TC_INGRESS
        };
        let mut filter = TcHook::new(program);
        filter
            .ifindex(self.id.ifindex as i32)
            .attach_point(side)
            .priority(priority)
            .handle(handle);
        self.namespace()?
            .enter(|| work(&mut filter).map_err(os_error))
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
                let filters =
                    (1..=CLSACT_PRIORITIES).map(|priority| Self::Clsact { priority, handle });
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
            (Self::Clsact { priority, handle }, hook) => {
                match place
                    .namespace()?
                    .filter_qdisc(place.id.ifindex)?
                    .as_deref()
                {
                    None => drop(place.with_filter(program, (priority, handle), TcHook::create)?),
                    // The kernel would take the filter and run it on the way in.
                    Some("ingress") if hook == NetworkHook::Egress => {
                        return Err(io::Error::other(
                            "its ingress qdisc cannot hold an egress filter\n  replace it with clsact",
                        ));
                    }
                    Some(_) => {}
                }
                return self.swap(place, program);
            }
        };
        let link = (place.namespace()?)
            .enter(|| sys::link_to_interface(&program, place.id.ifindex, attach_type, flags))?;
        pins::replace(&link, &place.link_pin())
    }

    /// Replaces our program in one step.
    pub fn swap(self, place: Place<'_>, program: BorrowedFd<'_>) -> io::Result<()> {
        match self {
            Self::Clsact { priority, handle } => place
                .with_filter(program, (priority, handle), |filter| {
                    filter.replace(true).attach()
                })
                .map(drop),
            _ => sys::update_link(&sys::open_pin(&place.link_pin())?, &program),
        }
    }

    /// The id of the program that the kernel runs in our place, if any.
    pub fn running(self, place: Place<'_>) -> io::Result<Option<u32>> {
        let Self::Clsact { priority, handle } = self else {
            return place.linked_program();
        };
        match place.with_filter(io::stdin().as_fd(), (priority, handle), TcHook::query) {
            Err(error) if pins::is_shortage(&error) => Err(error),
            found => Ok(found.ok()),
        }
    }

    /// The hook is free when this returns; dropping the pin alone would free it some time later.
    pub fn detach(self, place: Place<'_>) -> io::Result<()> {
        match self {
            _ if self.running(place)?.is_none() => {}
            // The qdisc stays: other tools may have filters in it by now.
            Self::Clsact { priority, handle } => {
                place.with_filter(io::stdin().as_fd(), (priority, handle), TcHook::detach)?;
            }
            _ => sys::detach_link(&sys::open_pin(&place.link_pin())?)?,
        }
        pins::remove(&place.link_pin())
    }

    pub fn label(self) -> String {
        match self {
            Self::Xdp(mode) => mode.to_string(),
            Self::Tcx => "tcx".into(),
            Self::Clsact { .. } => "clsact".into(),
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

/// libbpf-rs hides the error number, but libbpf has just set errno to it.
fn os_error(_: libbpf_rs::Error) -> io::Error {
    io::Error::last_os_error()
}
