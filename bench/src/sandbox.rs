//! The benchmark's own mounts, interfaces and files, which vanish with the process.

use std::{
    env, fs,
    io::Write,
    net::UdpSocket,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use nix::{
    mount::{MsFlags, mount},
    net::if_::if_nametoindex,
    sched::{CloneFlags, unshare},
};
use tempfile::{NamedTempFile, TempDir};

use crate::process;

const FILES: &str = "/run";
const PINS: &str = "/run/pins";

/// Must run before any thread starts.
pub fn enter() -> Result<()> {
    let mount_new = |kind, at| mount(Some(kind), at, Some(kind), MsFlags::empty(), None::<&str>);
    unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWNET)?;
    mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>)?;
    mount_new("tmpfs", FILES)?;
    fs::create_dir(PINS)?;
    mount_new("bpf", PINS)?;
    if !Path::new("/sys/kernel/tracing/events").exists() {
        mount_new("tracefs", "/sys/kernel/tracing")?;
    }
    // IPv6 sends packets of its own accord, which would spoil the counts.
    let disable_ipv6 = Path::new("/proc/sys/net/ipv6/conf/default/disable_ipv6");
    if disable_ipv6.exists() {
        fs::write(disable_ipv6, "1")?;
    }
    Ok(())
}

pub fn directory() -> Result<TempDir> {
    Ok(TempDir::new_in(FILES)?)
}

/// A directory in bpffs, which allows no dots in names.
pub fn pin_directory() -> Result<TempDir> {
    Ok(TempDir::with_prefix_in("pins", PINS)?)
}

pub fn file(contents: impl AsRef<[u8]>) -> Result<PathBuf> {
    let mut file = NamedTempFile::with_prefix_in("file", FILES)?;
    file.write_all(contents.as_ref())?;
    Ok(file.keep()?.1)
}

/// A path relative to the directory that this program was built in.
pub fn built(path: &str) -> Result<PathBuf> {
    Ok(env::current_exe()?.with_file_name(path))
}

pub fn read_object(name: &str) -> Result<Vec<u8>> {
    let path = built(&format!("../ebpf/tests/bench/{name}.bpf.o"))?;
    fs::read(&path).with_context(|| format!("cannot read {}: run scripts/bench", path.display()))
}

/// Writes an object under a digest of its own, so that no round gains from an earlier one.
pub fn unseen_object(bytes: &[u8]) -> Result<PathBuf> {
    let path = file(bytes)?;
    let mut object = fs::File::options().append(true).open(&path)?;
    write!(object, "{}", path.display())?;
    Ok(path)
}

/// Runs `ip` commands, one a line.
pub fn ip(commands: &str) -> Result<()> {
    process::run(Command::new("ip").arg("-batch").arg(file(commands)?)).map(drop)
}

pub fn ifindex(interface: usize) -> Result<u32> {
    Ok(if_nametoindex(format!("eth{interface}").as_str())?)
}

/// A socket that sends out of `ethN` to its peer. Nothing owns the destination, so nothing answers.
pub fn sender(interface: usize) -> Result<UdpSocket> {
    let network = format!("198.18.{interface}");
    ip(&format!(
        "address add {network}.1/24 dev eth{interface}\n\
         neighbour add {network}.2 lladdr 02:00:00:00:00:02 dev eth{interface}\n"
    ))?;
    let socket = UdpSocket::bind(format!("{network}.1:0"))?;
    socket.connect(format!("{network}.2:9"))?;
    Ok(socket)
}

/// New veth pairs: eth0 with eth1, eth2 with eth3, and so on. Dropping it deletes them.
pub struct Interfaces(());

impl Interfaces {
    pub fn at_least(count: usize) -> Result<Self> {
        let pair = |near: usize| {
            let far = near + 1;
            format!("link add eth{near} group 1 up type veth peer eth{far}\nlink set eth{far} up\n")
        };
        ip(&(0..count).step_by(2).map(pair).collect::<String>())?;
        Ok(Self(()))
    }
}

impl Drop for Interfaces {
    fn drop(&mut self) {
        // A failure shows when the names are next needed.
        let _ = ip("link delete group 1\n");
    }
}
