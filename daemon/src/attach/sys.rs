//! The links that aya cannot make, pin or describe.
#![expect(unsafe_code, reason = "thin wrappers around libbpf")]

use std::{
    ffi::c_int,
    io,
    os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd},
    path::Path,
};

use libbpf_sys as c;

use crate::sys::open_pin;

fn check(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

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

fn info(link: &OwnedFd) -> io::Result<c::bpf_link_info> {
    let (mut info, mut length) =
        (c::bpf_link_info::default(), size_of::<c::bpf_link_info>() as u32);
    // SAFETY: all zeros point to no buffer, and the kernel writes at most `length` bytes.
    check(unsafe { c::bpf_link_get_info_by_fd(link.as_raw_fd(), &mut info, &mut length) })?;
    Ok(info)
}

/// The id of what a link runs, unless it has been detached or has lost its target.
pub fn running_on(link: &OwnedFd) -> io::Result<Option<u32>> {
    let info = info(link)?;
    let of = info.__bindgen_anon_1;
    // SAFETY: the link's type says which member of the union was written.
    let (has_target, id) = unsafe {
        match info.type_ {
            c::BPF_LINK_TYPE_CGROUP => (of.cgroup.cgroup_id != 0, info.prog_id),
            _ => (true, info.prog_id),
        }
    };
    Ok(has_target.then_some(id))
}
