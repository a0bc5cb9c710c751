//! Another tool's program on an interface.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use libbpf_rs::{
    ObjectBuilder, Program, TC_EGRESS, TC_INGRESS, TcHook, Xdp, XdpFlags, libbpf_sys::BPF_XDP,
};

use crate::{Hook, kernel, paths, sys};

/// What a foreign program stamps. It then passes the frame, on TC with `TC_ACT_OK`.
pub const FOREIGN: u8 = 200;

/// Dropping it detaches a link. What netlink attached stays, as it does when a tool exits.
pub struct Foreign {
    pub id: u32,
    _link: Option<OwnedFd>,
}

impl Foreign {
    /// Attaches by a link: native XDP, or TCX after what is there.
    pub fn link(hook: Hook, interface: &str) -> Self {
        Self::link_with(hook, interface, 0)
    }

    /// Attaches by a TCX link, before what is there.
    pub fn link_in_front(hook: Hook, interface: &str) -> Self {
        Self::link_with(hook, interface, libbpf_rs::libbpf_sys::BPF_F_BEFORE)
    }

    fn link_with(hook: Hook, interface: &str, flags: u32) -> Self {
        let kind = match hook {
            Hook::Xdp => BPF_XDP,
            tc => kernel::tcx_attach_type(tc),
        };
        Self::attach(hook, |program| {
            Some(sys::create_link(program, kernel::ifindex(interface), kind, flags).unwrap())
        })
    }

    /// Attaches XDP as `ip link` does.
    pub fn netlink_xdp(interface: &str, mode: XdpFlags) -> Self {
        Self::attach(Hook::Xdp, |program| {
            Xdp::new(program).attach(kernel::ifindex(interface), mode).unwrap();
            None
        })
    }

    /// Attaches as `tc filter add ... prio 1 bpf direct-action` does.
    pub fn tc_filter(hook: Hook, interface: &str) -> Self {
        let point = if hook == Hook::Egress { TC_EGRESS } else { TC_INGRESS };
        Self::attach(hook, |program| {
            let mut filter = TcHook::new(program);
            filter.ifindex(kernel::ifindex(interface)).attach_point(point).priority(1);
            filter.create().unwrap().attach().unwrap();
            None
        })
    }

    fn attach(hook: Hook, attach: impl FnOnce(BorrowedFd<'_>) -> Option<OwnedFd>) -> Self {
        let name = if hook == Hook::Xdp { "foreign_xdp" } else { "foreign_tc" };
        let open = ObjectBuilder::default().open_file(paths::fixture("foreign"));
        let object = open.unwrap().load().unwrap();
        let program = object.progs().find(|program| program.name() == name).unwrap();
        Self { id: Program::id_from_fd(program.as_fd()).unwrap(), _link: attach(program.as_fd()) }
    }
}
