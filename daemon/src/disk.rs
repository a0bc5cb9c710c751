//! Files that are whole or absent after a power cut.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::{OpenOptionsExt, symlink},
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
    thread,
    time::Duration,
};

use crate::sys;

const DRAFT_PREFIX: &str = ".#draft-";

/// A file that is on disk under a hidden name. It is removed unless it is committed.
pub struct Draft {
    hidden: PathBuf,
    path: PathBuf,
}

impl Draft {
    fn beside(path: &Path) -> io::Result<Self> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
        let hidden = path.with_file_name(format!("{DRAFT_PREFIX}{}-{serial}", std::process::id()));
        make_directory(parent(path))?;
        Ok(Self { hidden, path: path.into() })
    }

    pub fn file(path: &Path, bytes: &[u8]) -> io::Result<Self> {
        let draft = Self::beside(path)?;
        let mut options = File::options();
        // Globals may hold secrets.
        let mut file =
            options.write(true).create(true).truncate(true).mode(0o600).open(&draft.hidden)?;
        file.write_all(bytes)?;
        file.sync_data()?;
        Ok(draft)
    }

    pub fn link(path: &Path, target: &Path) -> io::Result<Self> {
        let draft = Self::beside(path)?;
        symlink(target, &draft.hidden)?;
        Ok(draft)
    }

    pub fn commit(mut self) -> io::Result<()> {
        fs::rename(&self.hidden, &self.path)?;
        self.hidden.clear();
        sync(parent(&self.path))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.hidden.as_os_str().is_empty() {
            let _ = fs::remove_file(&self.hidden);
        }
    }
}

pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    Draft::file(path, bytes)?.commit()
}

/// Writes the file unless it has these contents already.
pub fn ensure(path: &Path, bytes: &[u8]) -> io::Result<()> {
    match fs::read(path) {
        Ok(present) if present == bytes => Ok(()),
        _ => write(path, bytes),
    }
}

pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    sync(parent(to))
}

/// Returns whether there was a file.
pub fn remove(path: &Path) -> io::Result<bool> {
    // A read-only file system refuses to remove even what it does not have.
    if path.symlink_metadata().is_err() {
        return Ok(false);
    }
    fs::remove_file(path)?;
    sync(parent(path)).map(|()| true)
}

/// The names in a directory; none if it is not there.
pub fn names_in(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
}

/// Removes whatever is at `path`, if anything is.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) => match error.kind() {
            io::ErrorKind::IsADirectory => fs::remove_dir_all(path),
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Ok(()),
            _ => Err(error),
        },
        done => done,
    }
}

/// Removes the entries of `directory` that `keep` does not want. What resists waits for next time.
pub fn sweep(directory: &Path, keep: impl Fn(&OsString) -> bool) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        if !keep(&entry.file_name()) {
            let _ = remove_tree(&entry.path());
        }
    }
}

/// Removes the drafts that a crash left.
pub fn sweep_drafts(directory: &Path) {
    sweep(directory, |name| !name.as_encoded_bytes().starts_with(DRAFT_PREFIX.as_bytes()));
}

fn make_directory(directory: &Path) -> io::Result<()> {
    if directory.is_dir() {
        return Ok(());
    }
    make_directory(parent(directory))?;
    fs::create_dir_all(directory)?;
    sync(parent(directory))
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn sync(directory: &Path) -> io::Result<()> {
    File::open(directory)?.sync_all()
}

/// A [`bpfapp_api::file::Guard`] against half-written files: the first half of a drop-in can be
/// valid and lack its links.
pub fn exclude_writers(file: &File) -> io::Result<()> {
    // The event for a close comes a moment before the file stops counting as open.
    for pause in [0, 1, 2, 5, 10, 30] {
        thread::sleep(Duration::from_millis(pause));
        match sys::take_read_lease(file) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            // Not every file system has leases.
            _ => return Ok(()),
        }
    }
    let message = "it is open for writing\n  it will be read once it is closed";
    Err(io::Error::new(io::ErrorKind::WouldBlock, message))
}
