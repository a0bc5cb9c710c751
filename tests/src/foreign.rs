//! Another tool's program on an interface.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use libbpf_rs::{
    ObjectBuilder, Program, TC_EGRESS, TC_INGRESS, TcHook, Xdp, XdpFlags, libbpf_sys::BPF_XDP,
};

use crate::{Hook, kernel, paths, sys};

/// What a foreign program stamps. It then passes the frame, on TC with `TC_ACT_OK`.
pub const FOREIGN: u8 = 200;

/// Dropping it detaches what `link` and `link_in_front` attached. The rest stays, as it does when a
/// tool exits.
pub struct Foreign {
    pub id: u32,
    hold: Hold,
}

enum Hold {
    Nothing,
    Link { _descriptor: OwnedFd },
    Filter(TcHook),
}

impl Foreign {
    /// Attaches by a link: native XDP, or TCX after what is there. Without TCX, a filter stands in.
    pub fn link(hook: Hook, interface: &str) -> Self {
        Self::link_with(hook, interface, 0, 100)
    }

    /// The same on TC, before what is there.
    pub fn link_in_front(hook: Hook, interface: &str) -> Self {
        Self::link_with(hook, interface, libbpf_rs::libbpf_sys::BPF_F_BEFORE, 1)
    }

    fn link_with(hook: Hook, interface: &str, flags: u32, priority: u32) -> Self {
        Self::attach(hook, |program| {
            let kind = match hook {
                Hook::Xdp => BPF_XDP,
                tc if kernel::has_tcx() => kernel::tcx_attach_type(tc),
                tc => return Hold::Filter(add_filter(program, tc, interface, priority)),
            };
            let link = sys::create_link(program, kernel::ifindex(interface), kind, flags);
            Hold::Link { _descriptor: link.unwrap() }
        })
    }

    /// Attaches XDP as `ip link` does.
    pub fn netlink_xdp(interface: &str, mode: XdpFlags) -> Self {
        Self::attach(Hook::Xdp, |program| {
            Xdp::new(program).attach(kernel::ifindex(interface), mode).unwrap();
            Hold::Nothing
        })
    }

    /// Attaches as `tc filter add ... prio 1 bpf direct-action` does.
    pub fn tc_filter(hook: Hook, interface: &str) -> Self {
        Self::attach(hook, |program| {
            add_filter(program, hook, interface, 1);
            Hold::Nothing
        })
    }

    fn attach(hook: Hook, attach: impl FnOnce(BorrowedFd<'_>) -> Hold) -> Self {
        let name = if hook == Hook::Xdp { "foreign_xdp" } else { "foreign_tc" };
        let open = ObjectBuilder::default().open_file(paths::fixture("foreign"));
        let object = open.unwrap().load().unwrap();
        let program = object.progs().find(|program| program.name() == name).unwrap();
        Self { id: Program::id_from_fd(program.as_fd()).unwrap(), hold: attach(program.as_fd()) }
    }
}

impl Drop for Foreign {
    fn drop(&mut self) {
        if let Hold::Filter(filter) = &mut self.hold {
            // Its interface may have gone.
            let _ = filter.detach();
        }
    }
}

fn add_filter(program: BorrowedFd<'_>, hook: Hook, interface: &str, priority: u32) -> TcHook {
    let point = if hook == Hook::Egress { TC_EGRESS } else { TC_INGRESS };
    let mut filter = TcHook::new(program);
    filter.ifindex(kernel::ifindex(interface)).attach_point(point).priority(priority);
    // Unlike libbpf, this does not complain of one that is there.
    crate::tc(&format!("qdisc replace dev {interface} clsact"));
    filter.attach().unwrap()
}
