//! What the kernel says is loaded and attached.

use std::os::fd::AsFd;

use libbpf_rs::{
    MapCore, MapHandle, Program, libbpf_sys,
    query::{LinkInfo, LinkTypeInfo},
};
use nix::{net::if_::if_nametoindex, sys::utsname::uname};

use crate::{Hook, sys, tc};

/// A program on a network hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attachment {
    pub program: u32,
    /// None if netlink attached it, as with clsact.
    pub link: Option<u32>,
    /// `native`, `generic`, `tcx` or `clsact`.
    pub mode: &'static str,
}

pub fn version() -> (u32, u32) {
    let name = uname().unwrap();
    let mut numbers = name.release().to_str().unwrap().split(['.', '-']);
    let mut next = || numbers.next().unwrap().parse().unwrap();
    (next(), next())
}

pub fn has_tcx() -> bool {
    version() >= (6, 6)
}

pub fn ifindex(interface: &str) -> i32 {
    let index = if_nametoindex(interface).unwrap_or_else(|error| panic!("{interface}: {error}"));
    index.cast_signed()
}

pub fn has_interface(name: &str) -> bool {
    if_nametoindex(name).is_ok()
}

pub fn has_program(id: u32) -> bool {
    Program::fd_from_id(id).is_ok()
}

pub fn has_map(id: u32) -> bool {
    MapHandle::from_map_id(id).is_ok()
}

/// How many maps on the machine have this size. A test finds its own by giving them an odd one.
pub fn maps_of_size(max_entries: u32) -> usize {
    let maps = sys::map_ids().filter_map(|id| MapHandle::from_map_id(id).ok());
    maps.filter(|map| map.max_entries() == max_entries).count()
}

/// The ids of the links that run a program.
pub fn links_of(program: u32) -> Vec<u32> {
    links().filter(|link| link.prog_id == program).map(|link| link.id).collect()
}

/// Everything on a hook of an interface in this thread's namespace, in running order.
pub fn attachments(interface: &str, hook: Hook) -> Vec<Attachment> {
    let index = ifindex(interface);
    let attachment =
        |program, mode| Attachment { program, link: network_link(program, index), mode };
    if hook == Hook::Xdp {
        let found = sys::query_xdp(index).unwrap();
        let modes = [(found.drv_prog_id, "native"), (found.skb_prog_id, "generic")];
        let used = modes.into_iter().filter(|&(program, _)| program != 0);
        return used.map(|(program, mode)| attachment(program, mode)).collect();
    }
    let mut found = Vec::new();
    if has_tcx() {
        let programs = sys::query_tcx(index, tcx_attach_type(hook)).unwrap();
        found.extend(programs.into_iter().map(|program| attachment(program, "tcx")));
    }
    let filters = tc(&format!("filter show dev {interface} {}", hook.name()));
    found.extend(filters.split(" id ").skip(1).map(|rest| Attachment {
        program: rest.split_whitespace().next().unwrap().parse().unwrap(),
        link: None,
        mode: "clsact",
    }));
    found
}

/// Detaches a link, as `bpftool link detach` does.
pub fn detach_link(id: u32) {
    sys::detach_link(sys::open_link(id).unwrap().as_fd()).unwrap();
}

/// The same for a link that its owner may be removing.
pub fn try_to_detach_link(id: u32) {
    let _ = sys::open_link(id).and_then(|link| sys::detach_link(link.as_fd()));
}

pub(crate) fn tcx_attach_type(hook: Hook) -> u32 {
    match hook {
        Hook::Ingress => libbpf_sys::BPF_TCX_INGRESS,
        Hook::Egress => libbpf_sys::BPF_TCX_EGRESS,
        Hook::Xdp => panic!("XDP is not a TCX hook"),
    }
}

fn network_link(program: u32, ifindex: i32) -> Option<u32> {
    let on_interface = |link: &LinkInfo| match &link.info {
        LinkTypeInfo::Xdp(xdp) => xdp.ifindex.cast_signed() == ifindex,
        LinkTypeInfo::Tcx(tcx) => tcx.ifindex.cast_signed() == ifindex,
        _ => false,
    };
    links().find(|link| link.prog_id == program && on_interface(link)).map(|link| link.id)
}

/// Unlike libbpf-rs's iterator, this goes on past a link that another test is just making.
fn links() -> impl Iterator<Item = LinkInfo> {
    sys::link_ids().filter_map(|id| LinkInfo::from_fd(sys::open_link(id).ok()?.as_fd()).ok())
}
