//! Unloading a version that has been replaced, refused or removed.

use std::{
    collections::BTreeSet, fs, io, os::unix::fs::MetadataExt, path::Path, thread, time::Duration,
};

use bpfapp_api::Name;

use super::links_in;
use crate::{
    disk,
    pins::{self, Pins},
    sys,
};

/// Unloads all versions but the current one, unless a hook still has one of their programs in
/// `running`. That would lose its tail calls, and no other member could be linked with it.
pub fn retire_unless_running(name: &Name, pins: &Pins, running: &BTreeSet<u32>) -> io::Result<()> {
    let (staging, stranded) = (pins.staging(name), pins.stranded(name));
    match program_among(&staging, running)? {
        // Out of the next version's way.
        Some(program) => {
            pins::make_directory(&stranded)?;
            let place = stranded.join(program.to_string());
            retire(&place).and_then(|()| fs::rename(staging, place))?;
        }
        None => retire(&staging)?,
    }
    for version in disk::names_in(&stranded)?.iter().map(|version| stranded.join(version)) {
        if program_among(&version, running)?.is_none() {
            retire(&version)?;
            // It stays if it holds another.
            let _ = fs::remove_dir(&stranded);
        }
    }
    Ok(())
}

/// The first of these programs that the version in `directory` has.
fn program_among(directory: &Path, ids: &BTreeSet<u32>) -> io::Result<Option<u32>> {
    let programs = directory.join("programs");
    for &id in ids {
        for pin in disk::names_in(&programs)? {
            if pins::holds(&programs.join(pin), id)? {
                return Ok(Some(id));
            }
        }
    }
    Ok(None)
}

/// Unloads the version in `directory`, which no network hook runs any longer.
pub fn retire(directory: &Path) -> io::Result<()> {
    if directory.symlink_metadata().is_err() {
        return Ok(());
    }
    disk::remove_tree(&directory.join("generation"))?;
    unpin_links(&links_in(directory), |_| false)?;
    // A program array empties with its last pin, even under a program that is still running.
    if directory.join("spares").exists() {
        sys::wait_for_running_programs();
    }
    disk::remove_tree(directory)
}

/// Detaches the links in `directory` that `keep` does not want.
pub fn unpin_links(directory: &Path, keep: impl Fn(&str) -> bool) -> io::Result<()> {
    let mut ending = Vec::new();
    for name in disk::names_in(directory)?.into_iter().filter(|name| !keep(name)) {
        let pin = directory.join(name);
        // Where the kernel can detach it, its place is free at once.
        if is_last_pin(&pin)
            && let Ok(link) = bpf::open_pin(&pin)
            && bpf::detach_link(&link).is_err()
        {
            ending.extend(bpf::id_of(&link));
        }
        disk::remove_tree(&pin)?;
    }
    // The kernel lets go of any other link a little later, or never if another tool holds it too.
    for _ in 0..500 {
        ending.retain(|id| bpf::link_by_id(*id).is_ok());
        if ending.is_empty() {
            break;
        }
        thread::sleep(Duration::from_millis(2));
    }
    Ok(())
}

fn is_last_pin(pin: &Path) -> bool {
    pin.symlink_metadata().is_ok_and(|pin| pin.nlink() == 1)
}
