//! The files that a probe of user code goes into. It binds to an inode and to a process, not to
//! their names.

mod process;
mod root;

use std::{
    collections::HashMap,
    env, fmt,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use bpf::Probed;
use bpfapp_api::{Group, UserCode};
use bpfapp_object::Executable;
use process::{Mapping, mappings, start_time};
use root::{Held, Root};

use super::{Finder, NewLink, Point, Refusal};
use crate::{cgroups::Cgroup, disk::names_in};

/// Tells a daemon in a container where the machine's files are.
const HOST_ROOT: &str = "BPFAPP_HOST_ROOT";

#[derive(Clone)]
pub struct Binary {
    root: Root,
    path: PathBuf,
    inode: (u64, u64),
    /// The process's id and start time.
    process: Option<(u32, u64)>,
    cgroup: Option<Cgroup>,
    /// Another file has taken its name, but some process still runs it.
    is_replaced: bool,
}

/// What a probe adds to its file to make a [`Point`].
pub trait Site: Send + Sync {
    fn identity(&self) -> String;

    fn attach(
        &self,
        program: &Path,
        binary: &Binary,
        probed: &Probed<'_>,
    ) -> Result<NewLink, Refusal>;
}

impl<S: Site> Point for (Binary, S) {
    fn identity(&self) -> String {
        format!("{} {}", self.0.identity(), self.1.identity())
    }

    fn attach(&self, program: &Path) -> Result<NewLink, Refusal> {
        let (binary, site) = self;
        if !super::features::has_probes("uprobe") {
            return Err(Refusal::NoTarget(
                "this kernel has no uprobes\n  it needs CONFIG_UPROBE_EVENTS".into(),
            ));
        }
        let (file, pid) = (binary.open()?, binary.process.map(|(pid, _)| pid));
        // It tells the test before the program which cgroup to let through.
        let cookie = self.cgroup().map_or(0, |cgroup| bpfapp_loader::cgroup_cookie(cgroup.id));
        site.attach(program, binary, &Probed { file: &file.path(), pid, cookie })
    }

    fn exists(&self) -> bool {
        self.0.exists()
    }

    fn cgroup(&self) -> Option<&Cgroup> {
        self.0.cgroup.as_ref()
    }

    fn is_extra(&self) -> bool {
        self.0.is_replaced
    }
}

/// The deleted files that processes have mapped, by process.
#[derive(Default)]
pub struct Replaced(HashMap<u32, Vec<Mapping>>);

impl Binary {
    /// The file that `code` names, and then those that it has replaced and that still run.
    pub fn find(finder: &mut Finder, code: &UserCode) -> Result<Vec<Self>, String> {
        let process =
            |pid| Ok::<_, String>((pid, start_time(pid).ok_or(format!("no process {pid}"))?));
        let process = code.pid.map(process).transpose()?;
        let cgroup = code.group.as_ref().map(|group| finder.cgroup(group)).transpose()?;
        let (root, within) = match (&code.group, &cgroup) {
            (Some(group @ Group::Container(_)), Some(cgroup)) => {
                finder.containers.push(cgroup.id);
                (Root::Container(cgroup.clone()), format!(" in {group}"))
            }
            _ => (
                env::var_os(HOST_ROOT).map_or(Root::Ours, |it| Root::Host(it.into())),
                String::new(),
            ),
        };
        let users = cgroup.as_ref().map(Cgroup::processes).or(code.pid.map(|pid| vec![pid]));
        // Until it is found.
        finder.lacks_file = true;
        let path = match code.target.to_str().filter(|_| code.target.is_relative()) {
            Some(name) => (root.locate(name, users.as_deref().unwrap_or_default()))
                .ok_or(format!("no library or command {name:?}{within}"))?,
            None => code.target.clone(),
        };
        if matches!(root, Root::Ours) {
            finder.routes.add_file(&path);
        }
        let inode =
            root.inode(&path).ok_or_else(|| format!("no file {}{within}", path.display()))?;
        finder.lacks_file = false;
        let mut found = vec![Self { root, path, inode, process, cgroup, is_replaced: false }];
        let everyone = || {
            names_in("/proc".as_ref()).iter().flatten().filter_map(|pid| pid.parse().ok()).collect()
        };
        add_replaced(&mut found, &users.unwrap_or_else(everyone), &mut finder.replaced);
        Ok(found)
    }

    fn identity(&self) -> String {
        let ((device, inode), (pid, started)) = (self.inode, self.process.unwrap_or_default());
        let cgroup = self.cgroup.as_ref().map_or(0, |cgroup| cgroup.id);
        format!("{device} {inode} {pid} {started} {cgroup}")
    }

    fn exists(&self) -> bool {
        self.root.inode(&self.path) == Some(self.inode)
            && self.process.is_none_or(|(pid, started)| start_time(pid) == Some(started))
            && self.cgroup.as_ref().is_none_or(Cgroup::exists)
    }

    pub fn read(&self) -> io::Result<Executable> {
        File::open(self.open()?.path()).map(Executable::new)
    }

    fn open(&self) -> io::Result<Held> {
        let file = self.root.open(&self.path)?;
        if file.inode() == Some(self.inode) {
            Ok(file)
        } else {
            Err(io::ErrorKind::NotFound.into())
        }
    }
}

impl fmt::Display for Binary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)
    }
}

fn add_replaced(found: &mut Vec<Binary>, processes: &[u32], replaced: &mut Replaced) {
    let current = found[0].clone();
    let real = current.open().and_then(|file| fs::read_link(file.path())).unwrap_or_default();
    // `libz.so.1` may have led to `libz.so.1.2` before it led to `libz.so.1.3`.
    let versions = current.path.file_name().map(|name| format!("{}.", name.display()));
    let versions = versions.filter(|name| name.contains(".so"));
    let was_target = |old: &Path| {
        let name = old.file_name().unwrap_or_default().to_string_lossy();
        let is_version = versions.as_ref().is_some_and(|start| name.starts_with(start));
        old == real || old == current.path || (is_version && old.parent() == real.parent())
    };
    for &pid in processes {
        let deleted = || mappings(pid).into_iter().filter(|mapping| mapping.is_deleted).collect();
        for mapping in replaced.0.entry(pid).or_insert_with(deleted) {
            if was_target(&mapping.path)
                && let Some(inode) = Root::Ours.inode(&mapping.handle)
                && found.iter().all(|known| known.inode != inode)
            {
                let (root, path) = (Root::Ours, mapping.handle.clone());
                found.push(Binary { root, path, inode, is_replaced: true, ..current.clone() });
            }
        }
    }
}
