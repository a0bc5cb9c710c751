//! libbpf's raw calls, with owned descriptors and the kernel's own error numbers.
//!
//! aya and libbpf-rs lack some of these calls, and hide the error number of the others.
#![expect(unsafe_code, reason = "calls libbpf's C interface")]

mod filter;
mod link;
mod map;
mod object;
mod program;

use std::{
    ffi::{CString, c_int},
    io,
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd},
        unix::ffi::OsStrExt,
    },
    path::Path,
};

pub use self::{filter::*, link::*, map::*, object::*, program::*};

/// libbpf returns a negated error number.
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

fn raw(fd: impl AsFd) -> RawFd {
    fd.as_fd().as_raw_fd()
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
