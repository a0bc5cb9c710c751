//! The few calls that libbpf-rs and nix have no safe form of.

#![expect(unsafe_code, reason = "raw calls into libbpf and libc")]

use std::{
    ffi::CString,
    io, iter,
    os::{
        fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
        unix::{ffi::OsStrExt, process::CommandExt},
    },
    path::Path,
    process::Command,
    ptr,
};

use libbpf_rs::libbpf_sys as bpf;
use nix::sys::{prctl, signal::Signal};

fn check(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// # Safety
/// `result` is an error, or a descriptor that nothing else owns.
unsafe fn own(result: i32) -> io::Result<OwnedFd> {
    // SAFETY: the caller's promise.
    check(result).map(|fd| unsafe { OwnedFd::from_raw_fd(fd) })
}

pub fn open_pin(path: &Path) -> io::Result<OwnedFd> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the string outlives the call, which returns a new descriptor.
    unsafe { own(bpf::bpf_obj_get(path.as_ptr())) }
}

pub fn open_link(id: u32) -> io::Result<OwnedFd> {
    // SAFETY: the call returns a new descriptor.
    unsafe { own(bpf::bpf_link_get_fd_by_id(id)) }
}

pub fn detach_link(link: BorrowedFd<'_>) -> io::Result<()> {
    // SAFETY: it takes only a descriptor.
    check(unsafe { bpf::bpf_link_detach(link.as_raw_fd()) }).map(drop)
}

pub fn create_link(
    program: BorrowedFd<'_>,
    ifindex: i32,
    kind: u32,
    flags: u32,
) -> io::Result<OwnedFd> {
    let options = bpf::bpf_link_create_opts {
        sz: size_of::<bpf::bpf_link_create_opts>() as _,
        flags,
        ..Default::default()
    };
    // SAFETY: the options state their size, and the call returns a new descriptor.
    unsafe { own(bpf::bpf_link_create(program.as_raw_fd(), ifindex, kind, &options)) }
}

pub fn link_ids() -> impl Iterator<Item = u32> {
    // SAFETY: `next` is valid for the write.
    ids(|id, next| unsafe { bpf::bpf_link_get_next_id(id, next) })
}

pub fn map_ids() -> impl Iterator<Item = u32> {
    // SAFETY: `next` is valid for the write.
    ids(|id, next| unsafe { bpf::bpf_map_get_next_id(id, next) })
}

fn ids(get_next: impl Fn(u32, &mut u32) -> i32) -> impl Iterator<Item = u32> {
    let mut id = 0;
    iter::from_fn(move || (get_next(id, &mut id) == 0).then_some(id))
}

pub fn query_xdp(ifindex: i32) -> io::Result<bpf::bpf_xdp_query_opts> {
    let mut options =
        bpf::bpf_xdp_query_opts { sz: size_of::<bpf::bpf_xdp_query_opts>(), ..Default::default() };
    // SAFETY: `options` is valid for the size that it states.
    check(unsafe { bpf::bpf_xdp_query(ifindex, 0, &mut options) })?;
    Ok(options)
}

/// The ids of the programs on a TCX hook, in running order.
pub fn query_tcx(ifindex: i32, kind: u32) -> io::Result<Vec<u32>> {
    let mut ids = [0; 64];
    let mut count = ids.len() as u32;
    // SAFETY: `ids` has room for `count` ids, and the flags may be null.
    check(unsafe {
        bpf::bpf_prog_query(ifindex, kind, 0, ptr::null_mut(), ids.as_mut_ptr(), &mut count)
    })?;
    Ok(ids[..count as usize].to_vec())
}

/// Binds a packet socket to the IPv4 frames of one interface.
pub fn bind_packet_socket(socket: BorrowedFd<'_>, ifindex: i32) -> io::Result<()> {
    let address = libc::sockaddr_ll {
        sll_family: libc::AF_PACKET as u16,
        sll_protocol: (libc::ETH_P_IP as u16).to_be(),
        sll_ifindex: ifindex,
        sll_hatype: 0,
        sll_pkttype: 0,
        sll_halen: 0,
        sll_addr: [0; 8],
    };
    let size = size_of_val(&address) as libc::socklen_t;
    // SAFETY: `address` is valid for `size` bytes.
    check(unsafe { libc::bind(socket.as_raw_fd(), (&raw const address).cast(), size) }).map(drop)
}

/// Has the kernel end the child if the test is killed before it can clean up.
pub fn die_with_this_thread(command: &mut Command) {
    // SAFETY: the closure makes one system call and allocates nothing.
    unsafe { command.pre_exec(|| Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)) };
}

/// A clock event on the first processor. libbpf closes it with the link that it is given to.
pub fn sampling_event() -> i32 {
    let mut event = libbpf_rs::libbpf_sys::perf_event_attr {
        type_: libbpf_rs::libbpf_sys::PERF_TYPE_SOFTWARE,
        size: size_of::<libbpf_rs::libbpf_sys::perf_event_attr>() as u32,
        ..Default::default()
    };
    event.__bindgen_anon_1.sample_period = 1_000_000_000;
    // SAFETY: the event states its size and points nowhere.
    unsafe { libc::syscall(libc::SYS_perf_event_open, &raw const event, -1, 0, -1, 0_u64) as i32 }
}
