//! Opening and finding files as the daemon, the machine or a container sees them.

use std::{
    env,
    fs::{self, File},
    io::{self, Read},
    os::{
        fd::AsRawFd,
        unix::fs::{MetadataExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
};

use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};

use super::process::mappings;
use crate::{cgroups::Cgroup, disk::names_in};

const LIBRARY_DIRECTORIES: [&str; 5] =
    ["/usr/local/lib", "/usr/lib64", "/lib64", "/usr/lib", "/lib"];
const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Where paths start.
#[derive(Clone)]
pub enum Root {
    Ours,
    /// The machine's, if that is not ours.
    Host(PathBuf),
    Container(Cgroup),
}

/// A file that is held, and not open for reading: it could be a device.
pub struct Held(File);

impl Held {
    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }

    pub fn inode(&self) -> Option<(u64, u64)> {
        self.0.metadata().ok().filter(fs::Metadata::is_file).map(|file| (file.dev(), file.ino()))
    }

    fn is_elf(&self) -> bool {
        let mut magic = [0; 4];
        self.inode().is_some()
            && File::open(self.path()).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
            && magic == *b"\x7fELF"
    }
}

impl Root {
    pub fn open(&self, path: &Path) -> io::Result<Held> {
        let hold = |path: &Path| File::options().read(true).custom_flags(libc::O_PATH).open(path);
        let root_of = |pid| hold(format!("/proc/{pid}/root").as_ref()).ok();
        let root = match self {
            Self::Ours => return hold(path).map(Held),
            Self::Host(root) => hold(root)?,
            Self::Container(cgroup) => {
                cgroup.processes().into_iter().find_map(root_of).ok_or(io::ErrorKind::NotFound)?
            }
        };
        // Its symbolic links must not lead out of it.
        let inside = ResolveFlag::RESOLVE_IN_ROOT | ResolveFlag::RESOLVE_NO_MAGICLINKS;
        let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC).resolve(inside);
        Ok(Held(openat2(root, path, how)?.into()))
    }

    pub fn inode(&self, path: &Path) -> Option<(u64, u64)> {
        self.open(path).ok()?.inode()
    }

    /// Finds a library or command by its bare name, with no `ld.so.cache`, which NixOS lacks: among
    /// what the processes have mapped, then beside our own libraries, in the usual places, and on `PATH`.
    pub fn locate(&self, name: &str, processes: &[u32]) -> Option<PathBuf> {
        let is_named = |file: &PathBuf| {
            let file_name = file.file_name().unwrap_or_default().to_string_lossy();
            let rest = file_name.strip_prefix(name);
            // `libc.so` is a linker script.
            rest.is_some_and(|rest| {
                rest.is_empty()
                    || rest.starts_with(".so")
                    || name.contains(".so") && rest.starts_with('.')
            }) && self.open(file).is_ok_and(|file| file.is_elf())
        };
        let mapped = |pid| mappings(pid).into_iter().map(|mapping| mapping.path);
        if let Some(file) = processes.iter().copied().flat_map(mapped).find(is_named) {
            return Some(file);
        }
        let own_libraries =
            mapped(std::process::id()).filter(|file| file.to_string_lossy().contains(".so"));
        let mut directories: Vec<_> =
            own_libraries.map(|library| library.with_file_name("")).collect();
        directories.dedup();
        directories.extend(LIBRARY_DIRECTORIES.map(PathBuf::from));
        let library = directories.iter().find_map(|directory| {
            // The shortest versioned name is the link that follows upgrades.
            let files = names_in(&self.open(directory).ok()?.path())
                .ok()?
                .into_iter()
                .map(|entry| directory.join(entry));
            files.filter(is_named).min_by_key(|file| {
                (file.extension() == Some("so".as_ref()), file.as_os_str().len())
            })
        });
        let commands = match self {
            Self::Ours => env::var_os("PATH").unwrap_or_default(),
            Self::Host(_) | Self::Container(_) => USUAL_PATH.into(),
        };
        library.or_else(|| {
            env::split_paths(&commands).map(|directory| directory.join(name)).find(is_named)
        })
    }
}
