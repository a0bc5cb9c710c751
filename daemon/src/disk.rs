//! Files that are whole or absent after a power cut.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::{OpenOptionsExt, symlink},
    path::Path,
    sync::atomic::{AtomicU64, Ordering},
    thread,
    time::Duration,
};

use crate::sys;

const DRAFT_PREFIX: &str = ".#draft-";

/// Has `make` create a file under a hidden name, and then puts that in place of `path`.
fn replace(path: &Path, make: impl Fn(&Path) -> io::Result<()>) -> io::Result<()> {
    static SERIAL: AtomicU64 = AtomicU64::new(0);
    let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
    let draft = path.with_file_name(format!("{DRAFT_PREFIX}{}-{serial}", std::process::id()));
    (in_directory(&draft, make).and_then(|()| fs::rename(&draft, path)))
        .inspect_err(|_| drop(fs::remove_file(&draft)))?;
    sync(parent(path))
}

/// Calls `make`, and again once its directory has been made, if there was none.
fn in_directory(path: &Path, make: impl Fn(&Path) -> io::Result<()>) -> io::Result<()> {
    make(path).or_else(|error| match error.kind() {
        io::ErrorKind::NotFound => make_directory(parent(path)).and_then(|()| make(path)),
        _ => Err(error),
    })
}

pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace(path, |draft| {
        // Globals may hold secrets.
        let mut file =
            File::options().write(true).create(true).truncate(true).mode(0o600).open(draft)?;
        file.write_all(bytes).and_then(|()| file.sync_data())
    })
}

/// Makes `path` a symbolic link to `target`, unless it is that already.
pub fn ensure_link(path: &Path, target: &Path) -> io::Result<()> {
    match fs::read_link(path) {
        Ok(present) if present == target => Ok(()),
        _ => replace(path, |draft| symlink(target, draft)),
    }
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
pub fn names_in(directory: &Path) -> io::Result<Vec<String>> {
    match fs::read_dir(directory) {
        Err(error) if is_absence(&error) => Ok(Vec::new()),
        entries => entries?
            .filter_map(|it| it.map(|it| it.file_name().into_string().ok()).transpose())
            .collect(),
    }
}

fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// Removes whatever is at `path`, if anything is.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::IsADirectory => fs::remove_dir_all(path),
        Err(error) if is_absence(&error) => Ok(()),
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
    match in_directory(directory, |directory| fs::create_dir(directory)) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => sync(parent(directory)),
    }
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
