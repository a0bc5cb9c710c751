//! The links that aya cannot make, pin or describe.

use std::{
    ffi::{CString, c_int},
    io,
    os::fd::{AsFd, FromRawFd, OwnedFd},
    path::Path,
    ptr,
};

use libbpf_sys as c;
use nix::errno::Errno;

use crate::{c_path, check, link_info, owned, raw};

/// The id of what a link runs, unless it has been detached or has lost its target.
pub fn running_on(link: &impl AsFd) -> io::Result<Option<u32>> {
    let info = link_info(link)?;
    let of = info.__bindgen_anon_1;
    // SAFETY: the link's type says which member of the union was written.
    let (has_target, id) = unsafe {
        match info.type_ {
            c::BPF_LINK_TYPE_XDP => (of.xdp.ifindex != 0, info.prog_id),
            c::BPF_LINK_TYPE_TCX => (of.tcx.ifindex != 0, info.prog_id),
            c::BPF_LINK_TYPE_CGROUP => (of.cgroup.cgroup_id != 0, info.prog_id),
            c::BPF_LINK_TYPE_NETNS => (of.netns.netns_ino != 0, info.prog_id),
            c::BPF_LINK_TYPE_NETKIT => (of.netkit.ifindex != 0, info.prog_id),
            c::BPF_LINK_TYPE_SOCKMAP => (of.sockmap.map_id != 0, info.prog_id),
            c::BPF_LINK_TYPE_STRUCT_OPS => (of.struct_ops.map_id != 0, of.struct_ops.map_id),
            _ => (true, info.prog_id),
        }
    };
    Ok(has_target.then_some(id))
}

pub fn update_link(link: &impl AsFd, program: &impl AsFd) -> io::Result<()> {
    // SAFETY: the options may be null.
    check(unsafe { c::bpf_link_update(raw(link), raw(program), ptr::null()) }).map(drop)
}

pub fn detach_link(link: &impl AsFd) -> io::Result<()> {
    // SAFETY: takes only a descriptor.
    check(unsafe { c::bpf_link_detach(raw(link)) }).map(drop)
}

/// The flags of a hook, and the programs on it in running order.
fn programs_on(target: c_int, attach_type: u32) -> io::Result<(u32, Vec<u32>)> {
    const MOST_PROGRAMS: usize = 64;
    let (mut flags, mut ids, mut count) = (0, vec![0; MOST_PROGRAMS], MOST_PROGRAMS as u32);
    // SAFETY: `ids` has room for `count` ids.
    check(unsafe {
        c::bpf_prog_query(target, attach_type, 0, &mut flags, ids.as_mut_ptr(), &mut count)
    })?;
    ids.truncate(count as usize);
    Ok((flags, ids))
}

/// The programs on a TCX hook, in running order.
pub fn programs_on_interface(ifindex: u32, attach_type: u32) -> io::Result<Vec<u32>> {
    programs_on(ifindex as _, attach_type).map(|(_, ids)| ids)
}

/// The flags of a cgroup's hook and the first program attached there, if it has one.
pub fn first_on_cgroup(cgroup: &impl AsFd, attach_type: u32) -> io::Result<Option<(u32, u32)>> {
    programs_on(raw(cgroup), attach_type).map(|(flags, ids)| ids.first().map(|id| (flags, *id)))
}

fn options() -> c::bpf_link_create_opts {
    c::bpf_link_create_opts { sz: size_of::<c::bpf_link_create_opts>() as _, ..Default::default() }
}

/// # Safety
/// Whatever `options` points to is alive, and has the length that it states.
unsafe fn create(
    program: &impl AsFd,
    target: c_int,
    attach_type: u32,
    options: &c::bpf_link_create_opts,
) -> io::Result<OwnedFd> {
    // SAFETY: the caller vouches for the options, and the descriptor is new.
    unsafe { owned(c::bpf_link_create(raw(program), target, attach_type, options)) }
}

pub fn link_to(program: &impl AsFd, target: &impl AsFd, attach_type: u32) -> io::Result<OwnedFd> {
    // SAFETY: the options point nowhere.
    unsafe { create(program, raw(target), attach_type, &options()) }
}

/// aya would find the interface by name, which a rename can change, and for XDP it falls back to
/// netlink, which can replace another tool's program.
pub fn link_to_interface(
    program: &impl AsFd,
    ifindex: u32,
    attach_type: u32,
    flags: u32,
) -> io::Result<OwnedFd> {
    let options = c::bpf_link_create_opts { flags, ..options() };
    // SAFETY: the options point nowhere.
    unsafe { create(program, ifindex as _, attach_type, &options) }
}

pub fn link_table(table: &impl AsFd) -> io::Result<OwnedFd> {
    // SAFETY: the options point nowhere.
    unsafe { create(table, 0, c::BPF_STRUCT_OPS, &options()) }
}

/// A netfilter link's protocol family, hook and priority.
pub type NetfilterPlace = (u32, u32, i32);

/// In the network namespace of this thread.
pub fn link_netfilter(program: &impl AsFd, place: NetfilterPlace) -> io::Result<OwnedFd> {
    let mut options = options();
    options.__bindgen_anon_1.netfilter.pf = place.0;
    options.__bindgen_anon_1.netfilter.hooknum = place.1;
    options.__bindgen_anon_1.netfilter.priority = place.2;
    // SAFETY: the options point nowhere.
    unsafe { create(program, 0, c::BPF_NETFILTER, &options) }
}

/// The program of a netfilter link, and where it was put.
pub fn netfilter_place(link: &impl AsFd) -> io::Result<(u32, NetfilterPlace)> {
    let info = link_info(link)?;
    // SAFETY: the members are plain numbers.
    let of = unsafe { info.__bindgen_anon_1.netfilter };
    Ok((info.prog_id, (of.pf, of.hooknum, of.priority)))
}

pub fn link_map_iterator(program: &impl AsFd, map: &impl AsFd) -> io::Result<OwnedFd> {
    let (mut options, mut subject) = (options(), c::bpf_iter_link_info::default());
    subject.map.map_fd = raw(map) as u32;
    (options.iter_info, options.iter_info_len) = (&raw mut subject, size_of_val(&subject) as u32);
    // SAFETY: `subject` has the length stated.
    unsafe { create(program, 0, c::BPF_TRACE_ITER, &options) }
}

pub fn link_kernel_functions(
    program: &impl AsFd,
    functions: &[CString],
    returns: bool,
) -> io::Result<OwnedFd> {
    let mut names: Vec<_> = functions.iter().map(|name| name.as_ptr()).collect();
    let mut options = options();
    options.__bindgen_anon_1.kprobe_multi.flags =
        if returns { c::BPF_F_KPROBE_MULTI_RETURN } else { 0 };
    options.__bindgen_anon_1.kprobe_multi.cnt = names.len() as u32;
    options.__bindgen_anon_1.kprobe_multi.syms = names.as_mut_ptr();
    // SAFETY: `names` has as many C strings as stated.
    unsafe { create(program, 0, c::BPF_TRACE_KPROBE_MULTI, &options) }
}

/// A file to probe, in one process or in all, and what the program gets as its cookie.
pub struct Probed<'a> {
    pub file: &'a Path,
    pub pid: Option<u32>,
    pub cookie: u64,
}

pub fn link_user_functions(
    program: &impl AsFd,
    probed: &Probed<'_>,
    offsets: &[u64],
    returns: bool,
) -> io::Result<OwnedFd> {
    let file = c_path(probed.file)?;
    let cookies = vec![probed.cookie; offsets.len()];
    let mut options = options();
    options.__bindgen_anon_1.uprobe_multi.flags =
        if returns { c::BPF_F_UPROBE_MULTI_RETURN } else { 0 };
    options.__bindgen_anon_1.uprobe_multi.cnt = offsets.len() as u32;
    options.__bindgen_anon_1.uprobe_multi.path = file.as_ptr();
    options.__bindgen_anon_1.uprobe_multi.offsets = offsets.as_ptr();
    options.__bindgen_anon_1.uprobe_multi.cookies = cookies.as_ptr();
    options.__bindgen_anon_1.uprobe_multi.pid = probed.pid.unwrap_or(0);
    // SAFETY: the path is a C string, and both arrays have the length stated.
    unsafe { create(program, 0, c::BPF_TRACE_UPROBE_MULTI, &options) }
}

/// A uprobe that has the kernel count up the semaphore at that offset, unless it is zero.
pub fn link_usdt(
    program: &impl AsFd,
    probed: &Probed<'_>,
    offset: u64,
    semaphore: u64,
) -> io::Result<OwnedFd> {
    let source = std::fs::read_to_string("/sys/bus/event_source/devices/uprobe/type")?;
    let file = c_path(probed.file)?;
    let mut event = c::perf_event_attr {
        type_: source.trim().parse().map_err(io::Error::other)?,
        size: size_of::<c::perf_event_attr>() as u32,
        config: semaphore << 32,
        ..Default::default()
    };
    event.__bindgen_anon_3.uprobe_path = file.as_ptr() as u64;
    event.__bindgen_anon_4.probe_offset = offset;
    let (pid, processor) = probed.pid.map_or((-1, 0), |pid| (pid.cast_signed(), -1));
    let mut options = options();
    options.__bindgen_anon_1.perf_event.bpf_cookie = probed.cookie;
    // SAFETY: the event states its size and points to a C string, a descriptor that comes back is
    // new, and the options point nowhere.
    unsafe {
        let flags = libc::c_ulong::from(c::PERF_FLAG_FD_CLOEXEC);
        let event =
            libc::syscall(libc::SYS_perf_event_open, &raw const event, pid, processor, -1, flags);
        let event = OwnedFd::from_raw_fd(Errno::result(event as c_int)?);
        create(program, raw(&event), c::BPF_PERF_EVENT, &options)
    }
}
