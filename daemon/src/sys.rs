//! The calls for which neither aya, libbpf-rs nor nix has a safe form that takes descriptors.
#![expect(unsafe_code, reason = "thin wrappers around libbpf and libc")]

use std::{
    ffi::{CString, c_int},
    io,
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::Path,
    ptr,
};

use bpfapp_api::NetworkHook;
use libbpf_sys::{
    BPF_TC_EGRESS, BPF_TC_F_REPLACE, BPF_TC_INGRESS, bpf_link_create_opts, bpf_link_info,
    bpf_prog_info, bpf_tc_hook, bpf_tc_opts,
};
use tokio::io::{Interest, unix::AsyncFd};

/// Both libbpf and libc return a negative number and set errno.
pub fn check(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

pub fn raw(fd: impl AsFd) -> c_int {
    fd.as_fd().as_raw_fd()
}

pub fn open_pin(path: &Path) -> io::Result<OwnedFd> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the path is a C string, and a descriptor that comes back is new.
    unsafe { Ok(OwnedFd::from_raw_fd(check(libbpf_sys::bpf_obj_get(path.as_ptr()))?)) }
}

pub fn pin(object: &impl AsFd, path: &Path) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the path is a C string.
    check(unsafe { libbpf_sys::bpf_obj_pin(raw(object), path.as_ptr()) }).map(drop)
}

pub fn program_by_id(id: u32) -> io::Result<OwnedFd> {
    // SAFETY: a descriptor that comes back is new.
    unsafe { Ok(OwnedFd::from_raw_fd(check(libbpf_sys::bpf_prog_get_fd_by_id(id))?)) }
}

pub fn map_by_id(id: u32) -> io::Result<OwnedFd> {
    // SAFETY: a descriptor that comes back is new.
    unsafe { Ok(OwnedFd::from_raw_fd(check(libbpf_sys::bpf_map_get_fd_by_id(id))?)) }
}

pub fn link_by_id(id: u32) -> io::Result<OwnedFd> {
    // SAFETY: a descriptor that comes back is new.
    unsafe { Ok(OwnedFd::from_raw_fd(check(libbpf_sys::bpf_link_get_fd_by_id(id))?)) }
}

/// # Safety
/// `T` is plain data, and any buffer that `info` points to has the length that it states.
unsafe fn fill_info<T>(object: &impl AsFd, mut info: T) -> io::Result<T> {
    let mut length = size_of::<T>() as u32;
    // SAFETY: the kernel writes at most `length` bytes, and the caller vouches for the rest.
    check(unsafe {
        libbpf_sys::bpf_obj_get_info_by_fd(raw(object), (&raw mut info).cast(), &raw mut length)
    })?;
    Ok(info)
}

/// The id of a program, map or link: the information of each starts with its type and its id.
pub fn id_of(object: &impl AsFd) -> io::Result<u32> {
    // SAFETY: two integers and no pointer.
    unsafe { fill_info(object, [0_u32; 2]) }.map(|[_, id]| id)
}

/// The ids of the maps that a program uses.
pub fn maps_of(program: &impl AsFd) -> io::Result<Vec<u32>> {
    // SAFETY: all zeros point to no buffer.
    let count = unsafe { fill_info(program, bpf_prog_info::default()) }?.nr_map_ids;
    let mut ids = vec![0_u32; count as usize];
    let info =
        bpf_prog_info { nr_map_ids: count, map_ids: ids.as_mut_ptr() as u64, ..Default::default() };
    // SAFETY: `ids` has room for `count` ids.
    unsafe { fill_info(program, info) }?;
    Ok(ids)
}

/// How often a program has run while statistics were on, and for how many nanoseconds.
pub fn run_statistics(program: &impl AsFd) -> io::Result<(u64, u64)> {
    // SAFETY: all zeros point to no buffer.
    let info = unsafe { fill_info(program, bpf_prog_info::default()) }?;
    Ok((info.run_cnt, info.run_time_ns))
}

pub fn link_info(link: &impl AsFd) -> io::Result<bpf_link_info> {
    // SAFETY: all zeros point to no buffer.
    unsafe { fill_info(link, bpf_link_info::default()) }
}

/// The id of what a link runs, unless it has been detached or has lost its target.
pub fn running_on(link: &impl AsFd) -> io::Result<Option<u32>> {
    use libbpf_sys as c;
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

/// aya would find the interface by name, which a rename can change, and for XDP it falls back to
/// netlink, which can replace another tool's program.
pub fn link_to_interface(
    program: &impl AsFd,
    ifindex: u32,
    attach_type: u32,
    flags: u32,
) -> io::Result<OwnedFd> {
    let options = bpf_link_create_opts {
        sz: size_of::<bpf_link_create_opts>() as _,
        flags,
        ..Default::default()
    };
    // SAFETY: the options state their size, and a descriptor that comes back is new.
    unsafe {
        let link = libbpf_sys::bpf_link_create(raw(program), ifindex as _, attach_type, &options);
        Ok(OwnedFd::from_raw_fd(check(link)?))
    }
}

pub fn update_link(link: &impl AsFd, program: &impl AsFd) -> io::Result<()> {
    // SAFETY: the options may be null.
    check(unsafe { libbpf_sys::bpf_link_update(raw(link), raw(program), ptr::null()) }).map(drop)
}

pub fn detach_link(link: &impl AsFd) -> io::Result<()> {
    // SAFETY: takes only a descriptor.
    check(unsafe { libbpf_sys::bpf_link_detach(raw(link)) }).map(drop)
}

pub fn tcx_side(hook: NetworkHook) -> u32 {
    if hook == NetworkHook::Egress {
        libbpf_sys::BPF_TCX_EGRESS
    } else {
        libbpf_sys::BPF_TCX_INGRESS
    }
}

/// The programs on a TCX hook, in running order.
pub fn programs_on_interface(ifindex: u32, attach_type: u32) -> io::Result<Vec<u32>> {
    const MOST_PROGRAMS: usize = 64;
    let mut ids = vec![0; MOST_PROGRAMS];
    let (mut flags, mut count) = (0, MOST_PROGRAMS as u32);
    // SAFETY: `ids` has room for `count` ids.
    check(unsafe {
        libbpf_sys::bpf_prog_query(
            ifindex as _,
            attach_type,
            0,
            &mut flags,
            ids.as_mut_ptr(),
            &mut count,
        )
    })?;
    ids.truncate(count as usize);
    Ok(ids)
}

/// A filter in a clsact qdisc.
#[derive(Clone, Copy, Default)]
pub struct FilterAddress {
    pub ifindex: u32,
    pub egress: bool,
    pub priority: u32,
    pub handle: u32,
}

impl FilterAddress {
    fn for_libbpf(self) -> (bpf_tc_hook, bpf_tc_opts) {
        let Self { ifindex, egress, priority, handle } = self;
        let hook = bpf_tc_hook {
            sz: size_of::<bpf_tc_hook>() as _,
            ifindex: ifindex as _,
            attach_point: if egress { BPF_TC_EGRESS } else { BPF_TC_INGRESS },
            ..Default::default()
        };
        (
            hook,
            bpf_tc_opts {
                sz: size_of::<bpf_tc_opts>() as _,
                priority,
                handle,
                ..Default::default()
            },
        )
    }
}

pub fn add_clsact(ifindex: u32) -> io::Result<()> {
    let (mut hook, _) = FilterAddress { ifindex, ..Default::default() }.for_libbpf();
    // SAFETY: the hook states its size.
    check(unsafe { libbpf_sys::bpf_tc_hook_create(&mut hook) }).map(drop)
}

/// Adds a filter, or replaces the program of the one at `address` in one step.
pub fn put_filter(address: FilterAddress, program: &impl AsFd) -> io::Result<()> {
    let (hook, mut filter) = address.for_libbpf();
    (filter.prog_fd, filter.flags) = (raw(program), BPF_TC_F_REPLACE);
    // SAFETY: both structures state their sizes.
    check(unsafe { libbpf_sys::bpf_tc_attach(&hook, &mut filter) }).map(drop)
}

pub fn remove_filter(address: FilterAddress) -> io::Result<()> {
    let (hook, filter) = address.for_libbpf();
    // SAFETY: both structures state their sizes.
    check(unsafe { libbpf_sys::bpf_tc_detach(&hook, &filter) }).map(drop)
}

/// Returns once every program that was running has finished.
pub fn wait_for_running_programs() {
    // SAFETY: takes no pointer.
    if unsafe { libc::syscall(libc::SYS_membarrier, libc::MEMBARRIER_CMD_GLOBAL, 0, 0) } < 0 {
        // A tickless kernel refuses the call; no program runs for this long.
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
}

/// Keeps writers out of `file` until it is closed. Fails with `WouldBlock` if it has one now.
pub fn take_read_lease(file: &impl AsFd) -> io::Result<()> {
    // SAFETY: takes no pointer.
    check(unsafe { libc::fcntl(raw(file), libc::F_SETLEASE, libc::F_RDLCK) }).map(drop)
}

pub fn set_netlink_option(socket: &impl AsFd, option: c_int, value: u32) -> io::Result<()> {
    let pointer = (&raw const value).cast();
    // SAFETY: `value` has the four bytes stated.
    check(unsafe { libc::setsockopt(raw(socket), libc::SOL_NETLINK, option, pointer, 4) }).map(drop)
}

/// Identifies a socket's network namespace. Unlike an inode number, it is never used again.
pub fn netns_cookie(socket: &impl AsFd) -> io::Result<u64> {
    const SO_NETNS_COOKIE: c_int = 71;
    let (mut cookie, mut length) = (0_u64, 8);
    let pointer = (&raw mut cookie).cast();
    // SAFETY: `cookie` has the eight bytes stated.
    check(unsafe {
        libc::getsockopt(raw(socket), libc::SOL_SOCKET, SO_NETNS_COOKIE, pointer, &raw mut length)
    })?;
    Ok(cookie)
}

pub fn register(fd: BorrowedFd<'_>, interest: Interest) -> io::Result<AsyncFd<BorrowedFd<'_>>> {
    // SAFETY: the borrow keeps the descriptor open and the same.
    Ok(unsafe { AsyncFd::register_with_interest(fd, interest) }?)
}

/// glibc gives each thread an arena of its own, and cannot hand those back whole.
pub fn use_one_heap() {
    // SAFETY: takes no pointer.
    unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
}

pub fn return_free_memory() {
    // SAFETY: takes no pointer.
    unsafe { libc::malloc_trim(0) };
}
