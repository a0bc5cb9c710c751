//! libbpf's raw calls, with owned descriptors and the kernel's own error numbers.
//!
//! libbpf-rs lacks some of these calls, and hides the error number of the others.
#![expect(unsafe_code, reason = "calls libbpf's C interface")]

use std::ffi::{CStr, CString, c_int};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;

use bpfapp_fuse::Instruction;
use libbpf_sys as c;

/// Where the verifier writes, and how much it says.
pub struct Log<'a> {
    pub level: u32,
    pub buffer: &'a mut [u8],
}

#[derive(Clone, Copy, Default)]
pub struct MapDefinition<'a> {
    pub name: &'a str,
    pub map_type: u32,
    pub key_size: u32,
    pub value_size: u32,
    pub max_entries: u32,
    pub flags: u32,
    pub extra: u64,
    pub inner: Option<BorrowedFd<'a>>,
    /// The BTF, and the ids in it of the key and of the value.
    pub types: Option<(BorrowedFd<'a>, u32, u32)>,
}

#[derive(Clone, Copy, Default)]
pub struct ProgramDefinition<'a> {
    pub name: &'a str,
    pub program_type: u32,
    pub attach_type: u32,
    pub flags: u32,
    pub license: &'a str,
    pub code: &'a [Instruction],
    /// Without it, `functions` and `lines` are left out.
    pub btf: Option<BorrowedFd<'a>>,
    /// As `struct bpf_func_info`: a start and a type id.
    pub functions: &'a [[u32; 2]],
    /// As `struct bpf_line_info`.
    pub lines: &'a [[u32; 4]],
    /// The kernel type to attach to, and the BTF of its module if it has one.
    pub target: (u32, Option<BorrowedFd<'a>>),
    /// The BTF of modules, indexed by the offset field of kfunc calls.
    pub modules: &'a [RawFd],
}

pub fn check(result: c_int) -> io::Result<c_int> {
    if result < 0 {
        return Err(io::Error::from_raw_os_error(-result));
    }
    Ok(result)
}

/// # Safety
/// `result` is a negated error number, or a descriptor that nothing else owns.
unsafe fn owned(result: c_int) -> io::Result<OwnedFd> {
    // SAFETY: the caller vouches for it.
    check(result).map(|fd| unsafe { OwnedFd::from_raw_fd(fd) })
}

fn raw_or_zero(fd: Option<BorrowedFd>) -> u32 {
    fd.map_or(0, |fd| fd.as_raw_fd() as u32)
}

fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

/// Cuts a name to the length, and the characters, that the kernel takes.
fn kernel_name(name: &str) -> [u8; 16] {
    let mut cut = [0; 16];
    for (place, byte) in cut[..15].iter_mut().zip(name.bytes()) {
        let allowed = byte.is_ascii_alphanumeric() || byte == b'.';
        *place = if allowed { byte } else { b'_' };
    }
    cut
}

pub fn pin(object: impl AsFd, path: &Path) -> io::Result<()> {
    let path = c_path(path)?;
    // SAFETY: the path is a C string.
    check(unsafe { c::bpf_obj_pin(object.as_fd().as_raw_fd(), path.as_ptr()) }).map(drop)
}

pub fn open_pin(path: &Path) -> io::Result<OwnedFd> {
    let path = c_path(path)?;
    // SAFETY: the path is a C string, and the descriptor is new.
    unsafe { owned(c::bpf_obj_get(path.as_ptr())) }
}

pub fn map_by_id(id: u32) -> io::Result<OwnedFd> {
    // SAFETY: the descriptor is new.
    unsafe { owned(c::bpf_map_get_fd_by_id(id)) }
}

pub fn program_by_id(id: u32) -> io::Result<OwnedFd> {
    // SAFETY: the descriptor is new.
    unsafe { owned(c::bpf_prog_get_fd_by_id(id)) }
}

pub fn btf_by_id(id: u32) -> io::Result<OwnedFd> {
    // SAFETY: the descriptor is new.
    unsafe { owned(c::bpf_btf_get_fd_by_id(id)) }
}

/// # Safety
/// `T` is plain data, and any pointer in `info` has the room that `info` says it has.
unsafe fn query<T>(fd: RawFd, mut info: T) -> io::Result<T> {
    let mut size = size_of::<T>() as u32;
    // SAFETY: the kernel writes at most `size` bytes; the caller vouches for the rest.
    check(unsafe { c::bpf_obj_get_info_by_fd(fd, (&raw mut info).cast(), &mut size) })?;
    Ok(info)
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

/// The ids of all BTF in the kernel.
pub fn btf_ids() -> impl Iterator<Item = u32> {
    let mut id = 0;
    // SAFETY: `id` is a place for the result.
    std::iter::from_fn(move || (unsafe { c::bpf_btf_get_next_id(id, &mut id) } == 0).then_some(id))
}

pub fn load_btf(bytes: &[u8]) -> io::Result<OwnedFd> {
    let start = bytes.as_ptr().cast();
    // SAFETY: the pointer and length are a slice's, and the descriptor is new.
    unsafe { owned(c::bpf_btf_load(start, bytes.len(), ptr::null_mut())) }
}

pub fn create_map(map: &MapDefinition) -> io::Result<OwnedFd> {
    let options = c::bpf_map_create_opts {
        sz: size_of::<c::bpf_map_create_opts>(),
        map_flags: map.flags,
        map_extra: map.extra,
        inner_map_fd: raw_or_zero(map.inner),
        btf_fd: raw_or_zero(map.types.map(|types| types.0)),
        btf_key_type_id: map.types.map_or(0, |types| types.1),
        btf_value_type_id: map.types.map_or(0, |types| types.2),
        ..Default::default()
    };
    let name = kernel_name(map.name);
    // SAFETY: the name ends in a zero, the options point nowhere, and the descriptor is new.
    unsafe {
        owned(c::bpf_map_create(
            map.map_type,
            name.as_ptr().cast(),
            map.key_size,
            map.value_size,
            map.max_entries,
            &options,
        ))
    }
}

/// The value size of a map that has four-byte keys and one value for each.
fn array_value_size(map: BorrowedFd) -> io::Result<usize> {
    let info = map_info(map.as_raw_fd())?;
    match info.type_ {
        c::BPF_MAP_TYPE_ARRAY | c::BPF_MAP_TYPE_PROG_ARRAY | c::BPF_MAP_TYPE_STRUCT_OPS => {
            Ok(info.value_size as usize)
        }
        _ => Err(io::Error::other("the map is not an array")),
    }
}

pub fn read_array(map: BorrowedFd, index: u32) -> io::Result<Vec<u8>> {
    let mut value = vec![0u8; array_value_size(map)?];
    let (key, place) = ((&raw const index).cast(), value.as_mut_ptr().cast());
    // SAFETY: the key and the value have the map's sizes.
    check(unsafe { c::bpf_map_lookup_elem(map.as_raw_fd(), key, place) })?;
    Ok(value)
}

pub fn write_array(map: BorrowedFd, index: u32, value: &[u8]) -> io::Result<()> {
    if value.len() != array_value_size(map)? {
        return Err(io::Error::other("the value is not of the map's size"));
    }
    let (key, value) = ((&raw const index).cast(), value.as_ptr().cast());
    // SAFETY: the key and the value have the map's sizes.
    check(unsafe { c::bpf_map_update_elem(map.as_raw_fd(), key, value, 0) }).map(drop)
}

pub fn set_program(array: BorrowedFd, slot: u32, program: BorrowedFd) -> io::Result<()> {
    write_array(array, slot, &program.as_raw_fd().to_ne_bytes())
}

pub fn freeze(map: BorrowedFd) -> io::Result<()> {
    // SAFETY: takes no pointer.
    check(unsafe { c::bpf_map_freeze(map.as_raw_fd()) }).map(drop)
}

/// The kernel takes `BPF_F_MMAPABLE` for a value that holds a lock or a timer, but will not map it.
pub fn can_mmap(map: BorrowedFd) -> bool {
    let (protection, fd) = (libc::PROT_READ, map.as_raw_fd());
    // SAFETY: the kernel picks the address, and the mapping is gone before anything uses it.
    unsafe {
        let address = libc::mmap(ptr::null_mut(), 1, protection, libc::MAP_SHARED, fd, 0);
        address != libc::MAP_FAILED && libc::munmap(address, 1) == 0
    }
}

pub fn page_size() -> u32 {
    // SAFETY: takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u32 }
}

pub fn load_program(program: &ProgramDefinition, mut log: Option<Log>) -> io::Result<OwnedFd> {
    let mut options =
        c::bpf_prog_load_opts { sz: size_of::<c::bpf_prog_load_opts>(), ..Default::default() };
    if let Some(log) = &mut log {
        options.log_level = log.level;
        options.log_size = log.buffer.len() as u32;
        options.log_buf = log.buffer.as_mut_ptr().cast();
    }
    options.expected_attach_type = program.attach_type;
    options.prog_flags = program.flags;
    options.attach_btf_id = program.target.0;
    options.attach_btf_obj_fd = raw_or_zero(program.target.1);
    if !program.modules.is_empty() {
        options.fd_array = program.modules.as_ptr();
    }
    if program.btf.is_some() && !program.functions.is_empty() {
        options.prog_btf_fd = raw_or_zero(program.btf);
        options.func_info = program.functions.as_ptr().cast();
        options.func_info_cnt = program.functions.len() as u32;
        options.func_info_rec_size = size_of::<[u32; 2]>() as u32;
        options.line_info = program.lines.as_ptr().cast();
        options.line_info_cnt = program.lines.len() as u32;
        options.line_info_rec_size = size_of::<[u32; 4]>() as u32;
    }
    let (name, license) = (kernel_name(program.name), CString::new(program.license)?);
    // SAFETY: each pointer comes with its slice's length and outlives the call, `Instruction` has
    // the layout of `bpf_insn`, and the descriptor is new.
    unsafe {
        owned(c::bpf_prog_load(
            program.program_type,
            name.as_ptr().cast(),
            license.as_ptr(),
            program.code.as_ptr().cast(),
            program.code.len(),
            &mut options,
        ))
    }
}

pub fn program_type_name(program_type: u32) -> &'static str {
    // SAFETY: libbpf returns null or a string constant.
    let name = unsafe {
        let name = c::libbpf_bpf_prog_type_str(program_type);
        (!name.is_null()).then(|| CStr::from_ptr(name))
    };
    name.and_then(|name| name.to_str().ok()).unwrap_or("unknown")
}
