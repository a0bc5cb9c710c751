//! What programs, maps, links and BTF have in common: pins, ids and information.

use std::{
    io,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd},
    path::Path,
};

use libbpf_sys as c;

use crate::{c_path, check, owned, raw};

pub fn pin(object: impl AsFd, path: &Path) -> io::Result<()> {
    let path = c_path(path)?;
    // SAFETY: the path is a C string.
    check(unsafe { c::bpf_obj_pin(raw(&object), path.as_ptr()) }).map(drop)
}

pub fn open_pin(path: &Path) -> io::Result<OwnedFd> {
    let path = c_path(path)?;
    // SAFETY: the path is a C string, and the descriptor is new.
    unsafe { owned(c::bpf_obj_get(path.as_ptr())) }
}

/// The id of a pinned map. Unlike [`open_pin`], it works on a read-only file system.
pub fn id_at(path: &Path) -> io::Result<u32> {
    let (path, sz) = (c_path(path)?, size_of::<c::bpf_obj_get_opts>());
    let options = c::bpf_obj_get_opts { sz, file_flags: c::BPF_F_RDONLY, ..Default::default() };
    // SAFETY: the path is a C string, the options state their size, and the descriptor is new.
    id_of(&unsafe { owned(c::bpf_obj_get_opts(path.as_ptr(), &options)) }?)
}

pub fn map_by_id(id: u32) -> io::Result<OwnedFd> {
    // SAFETY: the descriptor is new.
    unsafe { owned(c::bpf_map_get_fd_by_id(id)) }
}

pub fn program_by_id(id: u32) -> io::Result<OwnedFd> {
    // SAFETY: the descriptor is new.
    unsafe { owned(c::bpf_prog_get_fd_by_id(id)) }
}

pub fn link_by_id(id: u32) -> io::Result<OwnedFd> {
    // SAFETY: the descriptor is new.
    unsafe { owned(c::bpf_link_get_fd_by_id(id)) }
}

pub fn btf_by_id(id: u32) -> io::Result<OwnedFd> {
    // SAFETY: the descriptor is new.
    unsafe { owned(c::bpf_btf_get_fd_by_id(id)) }
}

/// The ids of all BTF in the kernel.
pub fn btf_ids() -> impl Iterator<Item = u32> {
    let mut id = 0;
    // SAFETY: `id` is a place for the result.
    std::iter::from_fn(move || (unsafe { c::bpf_btf_get_next_id(id, &mut id) } == 0).then_some(id))
}

/// # Safety
/// `T` is plain data, and any pointer in `info` has the room that `info` says it has.
unsafe fn query<T>(fd: RawFd, mut info: T) -> io::Result<T> {
    let mut size = size_of::<T>() as u32;
    // SAFETY: the kernel writes at most `size` bytes; the caller vouches for the rest.
    check(unsafe { c::bpf_obj_get_info_by_fd(fd, (&raw mut info).cast(), &mut size) })?;
    Ok(info)
}

/// The id of a program, map or link: the information of each starts with its type and its id.
pub fn id_of(object: &impl AsFd) -> io::Result<u32> {
    // SAFETY: two integers and no pointer.
    unsafe { query(raw(object), [0_u32; 2]) }.map(|[_, id]| id)
}

/// Takes a bare number, as instructions hold one.
pub fn map_info(map: RawFd) -> io::Result<c::bpf_map_info> {
    // SAFETY: all zeros, so it points nowhere.
    unsafe { query(map, c::bpf_map_info::default()) }
}

pub fn program_info(program: BorrowedFd) -> io::Result<c::bpf_prog_info> {
    // SAFETY: all zeros, so it points nowhere.
    unsafe { query(program.as_raw_fd(), c::bpf_prog_info::default()) }
}

pub fn link_info(link: &impl AsFd) -> io::Result<c::bpf_link_info> {
    // SAFETY: all zeros point to no buffer.
    unsafe { query(raw(link), c::bpf_link_info::default()) }
}

/// Takes a bare number, as instructions hold one.
pub fn btf_info(btf: RawFd) -> io::Result<c::bpf_btf_info> {
    // SAFETY: all zeros, so it points nowhere.
    unsafe { query(btf, c::bpf_btf_info::default()) }
}

pub fn btf_bytes(btf: BorrowedFd) -> io::Result<Vec<u8>> {
    let btf_size = btf_info(btf.as_raw_fd())?.btf_size;
    let mut bytes = vec![0u8; btf_size as usize];
    let info = c::bpf_btf_info { btf: bytes.as_mut_ptr() as u64, btf_size, ..Default::default() };
    // SAFETY: `bytes` has `btf_size` bytes.
    unsafe { query(btf.as_raw_fd(), info) }?;
    Ok(bytes)
}

/// The ids of the maps that a program uses.
pub fn maps_of(program: &impl AsFd) -> io::Result<Vec<u32>> {
    let nr_map_ids = program_info(program.as_fd())?.nr_map_ids;
    let mut ids = vec![0_u32; nr_map_ids as usize];
    let info =
        c::bpf_prog_info { nr_map_ids, map_ids: ids.as_mut_ptr() as u64, ..Default::default() };
    // SAFETY: `ids` has room for as many ids as stated.
    unsafe { query(raw(program), info) }?;
    Ok(ids)
}
