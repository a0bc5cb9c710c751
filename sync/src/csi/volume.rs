//! A volume: a BPF file system of its own, mounted straight on its target. That mount is all the
//! state there is, so a driver that was restarted can take it down.

use std::{
    fs, io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::lchown,
    },
    panic::resume_unwind,
    path::{Path, PathBuf},
    thread,
};

use anyhow::{Context, Result};
use bpfapp_api::Name;
use nix::{
    sched::{CloneFlags, unshare},
    sys::{
        stat::{FchmodatFlags, Mode, fchmodat},
        statfs::{BPF_FS_MAGIC, statfs},
    },
};
use rustix::{
    fs::{AtFlags, CWD, StatxFlags, statx},
    mount::{
        FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags,
        OpenTreeFlags, UnmountFlags, fsconfig_create, fsconfig_reconfigure, fsconfig_set_flag,
        fsconfig_set_string, fsmount, fsopen, mount_change, move_mount, open_tree, unmount,
    },
};

use super::DRIVER;

/// The directory that a pod sees. At the root, some kernels list all the machine's programs and maps.
const MAPS: &str = "maps";

pub struct Volume {
    pub owner: Name,
    /// Each map's name, and where the daemon has pinned it.
    pub maps: Vec<(String, PathBuf)>,
    pub group: Option<u32>,
    pub read_only: bool,
}

impl Volume {
    /// It is filled before it is put in place, so a failure or a crash leaves no mount.
    pub fn mount(&self, target: &Path) -> Result<()> {
        let filled = only_the_maps(self.fill()?).context("cannot make a mount of the maps")?;
        unless(io::ErrorKind::AlreadyExists, fs::create_dir(target))
            .and_then(|()| attach(&filled, target))
            .with_context(|| format!("cannot mount at {}", target.display()))
    }

    /// Gives the volume at `target` the maps that have replaced its own.
    pub fn renew(&self, target: &Path) -> Result<()> {
        let id = |pin: &Path| bpf::id_at(pin).ok();
        let is_replaced =
            |(name, source): &&(String, PathBuf)| id(source) != id(&target.join(name));
        let mut replaced = self.maps.iter().filter(is_replaced).peekable();
        // The name that the pod gives may by now lead to another application.
        if replaced.peek().is_none() || source_of(target)? != Some(self.source()) {
            return Ok(());
        }
        if self.read_only {
            // To be changed it would have to be writable for a moment, for its pod too.
            return self.mount(target);
        }
        replaced.try_for_each(|(name, source)| {
            let draft = target.join(format!("{name}%new"));
            let swap = || {
                unless(io::ErrorKind::NotFound, fs::remove_file(&draft))?;
                self.pin(source, &draft)?;
                anyhow::Ok(fs::rename(&draft, target.join(name))?)
            };
            swap().with_context(|| format!("cannot replace map {name}"))
        })
    }

    fn source(&self) -> String {
        format!("{DRIVER}/{}", self.owner)
    }

    fn fill(&self) -> Result<OwnedFd> {
        let (file_system, mount) =
            new_bpffs(&self.source()).context("cannot make a BPF file system")?;
        let directory = PathBuf::from(format!("/proc/self/fd/{}/{MAPS}", mount.as_raw_fd()));
        fs::create_dir(&directory)
            .and_then(|()| self.grant(&directory, 0o750))
            .context("cannot make the volume's directory")?;
        for (name, source) in &self.maps {
            self.pin(source, &directory.join(name))
                .with_context(|| format!("cannot pin map {name}"))?;
        }
        if self.read_only {
            // A read-only mount still opens maps for writing. A read-only file system does not.
            fsconfig_set_flag(&file_system, "ro")
                .and_then(|()| fsconfig_reconfigure(&file_system))
                .context("cannot make the volume read-only")?;
        }
        Ok(mount)
    }

    fn pin(&self, source: &Path, pin: &Path) -> Result<()> {
        bpf::pin(bpf::open_pin(source)?, pin)?;
        Ok(self.grant(pin, if self.read_only { 0o440 } else { 0o660 })?)
    }

    /// Without a group it is root's alone: many images give any user group 0. No link is followed,
    /// since root in a pod can put one in its volume.
    fn grant(&self, file: &Path, mode: u32) -> io::Result<()> {
        let mode = if self.group.is_some() { mode } else { mode & 0o700 };
        lchown(file, None, self.group)?;
        Ok(fchmodat(CWD, file, Mode::from_bits_truncate(mode), FchmodatFlags::NoFollowSymlink)?)
    }
}

/// The file system, and a mount of it that is attached nowhere.
fn new_bpffs(source: &str) -> io::Result<(OwnedFd, OwnedFd)> {
    let file_system = fsopen("bpf", FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_set_string(&file_system, "source", source)?;
    fsconfig_create(&file_system)?;
    let attributes = MountAttrFlags::MOUNT_ATTR_NOSUID
        | MountAttrFlags::MOUNT_ATTR_NODEV
        | MountAttrFlags::MOUNT_ATTR_NOEXEC;
    let mount = fsmount(&file_system, FsMountFlags::FSMOUNT_CLOEXEC, attributes)?;
    Ok((file_system, mount))
}

/// Before Linux 6.15, a mount must be attached for a part of it to be cloned. So it is attached in
/// a namespace that ends with its thread.
fn only_the_maps(whole: OwnedFd) -> Result<OwnedFd> {
    let clone = move || {
        unshare(CloneFlags::CLONE_NEWNS)?;
        mount_change("/", MountPropagationFlags::REC | MountPropagationFlags::PRIVATE)?;
        attach(&whole, "/".as_ref())?;
        let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
        Ok(open_tree(&whole, MAPS, flags)?)
    };
    thread::Builder::new().spawn(clone)?.join().unwrap_or_else(|cause| resume_unwind(cause))
}

fn attach(mount: &OwnedFd, place: &Path) -> io::Result<()> {
    Ok(move_mount(mount, "", CWD, place, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

fn source_of(mount: &Path) -> io::Result<Option<String>> {
    let id = statx(CWD, mount, AtFlags::empty(), StatxFlags::MNT_ID)?.stx_mnt_id;
    let (mounts, start) = (fs::read("/proc/self/mountinfo")?, format!("{id} "));
    let mounts = String::from_utf8_lossy(&mounts);
    let line = mounts.lines().find(|line| line.starts_with(&start));
    Ok(line.and_then(|line| Some(line.split_once(" - ")?.1.split(' ').nth(1)?.into())))
}

pub fn is_mounted(target: &Path) -> bool {
    statfs(target).is_ok_and(|found| found.filesystem_type() == BPF_FS_MAGIC)
}

/// Succeeds if nothing is there. What is not a volume is left alone.
pub fn remove(target: &Path) -> Result<()> {
    while is_mounted(target) {
        unmount(target, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW)
            .with_context(|| format!("cannot unmount {}", target.display()))?;
    }
    unless(io::ErrorKind::NotFound, fs::remove_dir(target))
        .with_context(|| format!("cannot remove {}", target.display()))
}

fn unless(harmless: io::ErrorKind, result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == harmless { Ok(()) } else { Err(error) })
}
