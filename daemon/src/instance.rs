//! Taking possession of a root directory.

use std::{
    fs::{self, File, TryLockError},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use bpfapp_api::Paths;
use nix::{
    mount::{MsFlags, mount},
    sys::statfs::{BPF_FS_MAGIC, statfs},
};

use crate::{disk, format, pins::Pins, store::Store, version::record_in};

/// A child that a killed daemon was just starting has its locks until it has executed.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

/// Holds the instance against a second daemon until it is dropped.
pub struct Lock {
    _files: [File; 2],
}

pub fn prepare(paths: &Paths) -> Result<(Lock, Store)> {
    if !nix::unistd::geteuid().is_root() {
        bail!("it must run as root");
    }
    let runtime = paths.runtime();
    fs::create_dir_all(&runtime).with_context(|| format!("cannot create {}", runtime.display()))?;
    // No other user may open what we lock, or they could keep the daemon from starting.
    let file = File::options().create(true).append(true).mode(0o600).open(runtime.join("lock"));
    let starting = lock(file, paths)?;
    mount_bpffs(paths)?;
    // The runtime directory may be emptied under a running daemon; its pins are what matters.
    let pins = Pins::new(paths);
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o711)
        .create(pins.root())
        .context("cannot write to bpffs")?;
    let running = lock(File::open(pins.root()), paths)?;

    format::claim(pins.root()).context(
        "what is attached is left running, and nothing follows it: install the later release again, or reboot",
    )?;
    let store = Store::open(paths);
    store.sweep_drafts();
    for directory in paths.drop_ins() {
        // An empty directory would remove the applications that a missing one keeps. But what
        // was under /run before a reboot is rightly gone.
        let is_missed = || {
            let is_volatile = directory.starts_with(&runtime);
            let records = pins
                .applications()
                .filter_map(|name| store.record_at(&record_in(&pins.current(&name))).ok());
            let last_good = store
                .applications()
                .filter(|_| !is_volatile)
                .filter_map(|name| store.last_good(&name).ok());
            records.chain(last_good).any(|record| {
                record.application.files.iter().any(|file| file.starts_with(&directory))
            })
        };
        if !directory.exists() && !is_missed() {
            // /usr, or all of /etc, may be read-only.
            let _ = fs::create_dir_all(&directory);
        }
    }
    [true, false].into_iter().for_each(|runtime| disk::sweep_drafts(&paths.control(runtime)));
    Ok((Lock { _files: [starting, running] }, store))
}

fn lock(file: std::io::Result<File>, paths: &Paths) -> Result<File> {
    let file = file.context("cannot open the lock")?;
    let start = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) if start.elapsed() < LOCK_PATIENCE => {
                thread::sleep(Duration::from_millis(5))
            }
            Err(TryLockError::WouldBlock) => {
                bail!("another bpfappd is already running on {}", paths.root().display())
            }
            Err(TryLockError::Error(error)) => return Err(error).context("cannot take the lock"),
        }
    }
}

fn mount_bpffs(paths: &Paths) -> Result<()> {
    let bpffs = paths.bpffs();
    if is_bpffs(&bpffs) {
        return Ok(());
    }
    if paths.is_system() {
        // One that we mounted inside a sandbox would die with it, and take every program along.
        bail!("{0} is not a BPF file system\n  run: mount -t bpf bpf {0}", bpffs.display());
    }
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    fs::create_dir_all(&bpffs)
        .and_then(|()| Ok(mount(Some("bpf"), &bpffs, Some("bpf"), flags, Some("mode=700"))?))
        .with_context(|| format!("cannot mount a BPF file system at {}", bpffs.display()))
}

fn is_bpffs(path: &Path) -> bool {
    statfs(path).is_ok_and(|found| found.filesystem_type() == BPF_FS_MAGIC)
}
