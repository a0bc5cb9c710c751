//! The links that aya cannot make, pin or describe.
#![expect(unsafe_code, reason = "thin wrappers around libbpf")]

use std::{
    ffi::{CString, c_int},
    io,
    os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use bpfapp_api::Netfilter;
use libbpf_sys as c;

use crate::sys::{check, link_info, open_pin};

fn options() -> c::bpf_link_create_opts {
    c::bpf_link_create_opts { sz: size_of::<c::bpf_link_create_opts>() as _, ..Default::default() }
}

/// # Safety
/// Whatever `options` points to is alive, and has the length that it states.
unsafe fn create(
    program: &Path,
    target: c_int,
    attach_type: u32,
    options: &c::bpf_link_create_opts,
) -> io::Result<OwnedFd> {
    let program = open_pin(program)?;
    // SAFETY: the caller vouches for the options, and a descriptor that comes back is new.
    unsafe {
        let link = c::bpf_link_create(program.as_raw_fd(), target, attach_type, options);
        Ok(OwnedFd::from_raw_fd(check(link)?))
    }
}

pub fn link_to(program: &Path, target: &impl AsFd, attach_type: u32) -> io::Result<OwnedFd> {
    // SAFETY: the options point nowhere.
    unsafe { create(program, target.as_fd().as_raw_fd(), attach_type, &options()) }
}

/// The flags of a cgroup's hook and the first program attached there, if it has one.
pub fn first_on_cgroup(cgroup: &impl AsFd, attach_type: u32) -> io::Result<Option<(u32, u32)>> {
    const MOST_PROGRAMS: usize = 64;
    let (mut flags, mut ids, mut count) = (0, [0; MOST_PROGRAMS], MOST_PROGRAMS as u32);
    let cgroup = cgroup.as_fd().as_raw_fd();
    // SAFETY: `ids` has room for `count` ids.
    check(unsafe {
        c::bpf_prog_query(cgroup, attach_type, 0, &mut flags, ids.as_mut_ptr(), &mut count)
    })?;
    Ok((count > 0).then_some((flags, ids[0])))
}

pub fn link_table(table: &Path) -> io::Result<OwnedFd> {
    // SAFETY: the options point nowhere.
    unsafe { create(table, 0, c::BPF_STRUCT_OPS, &options()) }
}

/// In the network namespace of this thread.
pub fn link_netfilter(program: &impl AsFd, place: Netfilter) -> io::Result<OwnedFd> {
    let mut options = options();
    let Netfilter { family, hook, priority } = place;
    options.__bindgen_anon_1.netfilter.pf = family;
    options.__bindgen_anon_1.netfilter.hooknum = hook;
    options.__bindgen_anon_1.netfilter.priority = priority;
    // SAFETY: the options point nowhere, and a descriptor that comes back is new.
    unsafe {
        let link = c::bpf_link_create(program.as_fd().as_raw_fd(), 0, c::BPF_NETFILTER, &options);
        Ok(OwnedFd::from_raw_fd(check(link)?))
    }
}

/// The program of a netfilter link, and where it was put.
pub fn netfilter_place(link: &OwnedFd) -> io::Result<(u32, Netfilter)> {
    let info = link_info(link)?;
    // SAFETY: the members are plain numbers.
    let of = unsafe { info.__bindgen_anon_1.netfilter };
    Ok((info.prog_id, Netfilter { family: of.pf, hook: of.hooknum, priority: of.priority }))
}

pub fn link_map_iterator(program: &Path, map: &impl AsFd) -> io::Result<OwnedFd> {
    let (mut options, mut subject) = (options(), c::bpf_iter_link_info::default());
    subject.map.map_fd = map.as_fd().as_raw_fd() as u32;
    (options.iter_info, options.iter_info_len) = (&raw mut subject, size_of_val(&subject) as u32);
    // SAFETY: `subject` has the length stated.
    unsafe { create(program, 0, c::BPF_TRACE_ITER, &options) }
}

pub fn link_kernel_functions(
    program: &Path,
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
    program: &Path,
    probed: &Probed<'_>,
    offsets: &[u64],
    returns: bool,
) -> io::Result<OwnedFd> {
    let file = CString::new(probed.file.as_os_str().as_bytes())?;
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
    program: &Path,
    probed: &Probed<'_>,
    offset: u64,
    semaphore: u64,
) -> io::Result<OwnedFd> {
    let source = std::fs::read_to_string("/sys/bus/event_source/devices/uprobe/type")?;
    let file = CString::new(probed.file.as_os_str().as_bytes())?;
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
        let event = OwnedFd::from_raw_fd(check(event as c_int)?);
        create(program, event.as_raw_fd(), c::BPF_PERF_EVENT, &options)
    }
}
