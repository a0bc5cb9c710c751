//! The format of the pins and of the store. Each has a symbolic link `format`, since bpffs has no
//! regular files.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

/// Raise it when an earlier release would misread what this one writes.
pub const FORMAT: u32 = 1;
/// `EX_CONFIG`, after which systemd does not start the daemon again.
pub const EXIT_LATER_FORMAT: i32 = 78;

#[derive(Debug, thiserror::Error)]
#[error("{} has format {found}, from a later release of bpfapp; this one knows up to {FORMAT}", directory.display())]
pub struct Later {
    directory: PathBuf,
    found: u32,
}

/// Marks `directory` as ours, unless a later release has marked it. With no mark it has format 1.
pub fn claim(directory: &Path) -> Result<(), Later> {
    let mark = directory.join("format");
    match fs::read_link(&mark).ok().and_then(|target| target.to_str()?.parse().ok()) {
        Some(found) if found > FORMAT => return Err(Later { directory: directory.into(), found }),
        Some(_) => {}
        // The disk may be full or read-only, and no mark means the same.
        None => drop(symlink(FORMAT.to_string(), mark)),
    }
    Ok(())
}
