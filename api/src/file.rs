//! Reading users' files, which may be anything.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::{FileTypeExt, OpenOptionsExt},
    path::Path,
};

use crate::{Fault, Origin};

pub const MAX_DROP_IN_BYTES: u64 = 1 << 20;
pub const MAX_ENTRIES_BYTES: u64 = 256 << 20;
pub const MAX_OBJECT_BYTES: u64 = 64 << 20;

/// Decides whether an opened file may be read now.
pub type Guard = fn(&File) -> io::Result<()>;

/// A [`Guard`] that reads whatever is there.
pub fn unguarded(_: &File) -> io::Result<()> {
    Ok(())
}

/// Reads a regular file of at most `limit` bytes.
pub fn read(path: &Path, limit: u64, guard: Guard) -> io::Result<Vec<u8>> {
    // Merely opening a device can act on it, so look first.
    let metadata = fs::metadata(path).map_err(|error| match fs::read_link(path) {
        Ok(target) => io::Error::new(
            error.kind(),
            format!("it is a link to {}, which cannot be followed: {error}", target.display()),
        ),
        Err(_) => error,
    })?;
    let kind = metadata.file_type();
    if !kind.is_file() {
        let what = match () {
            () if kind.is_dir() => "a directory",
            () if kind.is_fifo() => "a FIFO",
            () if kind.is_socket() => "a socket",
            () => "a device",
        };
        return Err(invalid(format!("it is {what}, not a regular file\n  replace or remove it")));
    }
    check_size(metadata.len(), limit)?;

    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    guard(&file)?;
    let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
    file.take(limit + 1).read_to_end(&mut bytes)?;
    check_size(bytes.len() as u64, limit)?;
    Ok(bytes)
}

pub(crate) fn text(path: &Path, bytes: Vec<u8>) -> Result<String, Fault> {
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|byte| *byte == b'\n').count();
        Origin { file: path.into(), line }.fault("this is not UTF-8 text\n  save it as UTF-8")
    })
}

pub(crate) fn is_blank(text: &str) -> bool {
    text.trim_start_matches('\u{feff}').trim().is_empty()
}

/// Whether a failed [`read`] may succeed later with the same file.
pub fn is_transient(error: &io::Error) -> bool {
    error.kind() != io::ErrorKind::InvalidData
}

pub fn check_size(size: u64, limit: u64) -> io::Result<()> {
    if size > limit {
        let limit = limit >> 20;
        return Err(invalid(format!(
            "it is too large: {size} bytes, and the limit is {limit} MiB"
        )));
    }
    Ok(())
}

fn invalid(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message)
}
