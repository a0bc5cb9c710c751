//! Finding units and containers in the cgroup tree, with no help from systemd or a runtime.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use bpfapp_api::Group;

use crate::watch::Routes;

/// What runtimes put before a container's id in the name of its cgroup.
const RUNTIMES: [&str; 6] = ["", "cri-containerd-", "crio-", "docker-", "libpod-", "nerdctl-"];
const NOT_MOUNTED: &str = "cgroup2 is not mounted\n  mount it at /sys/fs/cgroup";
const FULL_ID: usize = 64;
const SHORT_ID: usize = 12;

#[derive(Clone, Debug)]
pub struct Cgroup {
    root: PathBuf,
    directory: PathBuf,
    /// One that is made anew under the same name has another.
    pub id: u64,
}

impl Cgroup {
    /// The inner error says what is awaited, and the outer says nothing of whether it exists.
    /// `routes` gets the directories that would change the result.
    pub fn find(group: &Group, routes: &mut Routes) -> io::Result<Result<Self, String>> {
        let root = mount_point()?;
        let (found, awaited) = match group {
            Group::Cgroup(path) => {
                let inside = path.strip_prefix(&root).or(path.strip_prefix("/")).unwrap_or(path);
                (vec![root.join(inside)], format!("no {group}"))
            }
            Group::Unit(unit) => {
                (find_unit(&root, unit, routes)?, format!("{unit} is not running"))
            }
            Group::Container(id) => (find_container(&root, id, routes)?, format!("no {group}")),
        };
        found.iter().for_each(|directory| routes.add_file(directory));
        let found = match &found[..] {
            [] => None,
            [directory] => id_of(directory)?.map(|id| (directory.clone(), id)),
            [one, other, ..] => {
                return Err(io::Error::other(format!(
                    "it could be {} or {}\n  remove one, or give the whole id, or the path as `cgroup`",
                    one.display(),
                    other.display()
                )));
            }
        };
        match found {
            Some((directory, id)) => Ok(Ok(Self { root, directory, id })),
            None if is_mounted(&root)? => Ok(Err(awaited)),
            None => Err(io::Error::other(NOT_MOUNTED)),
        }
    }

    /// True unless it is known to have gone.
    pub fn exists(&self) -> bool {
        match id_of(&self.directory) {
            Ok(Some(id)) => id == self.id,
            Ok(None) => !is_mounted(&self.root).unwrap_or(false),
            Err(_) => true,
        }
    }

    /// Its directory, and then each above it.
    pub fn lineage(&self) -> impl Iterator<Item = &Path> {
        self.directory.ancestors().take_while(|directory| directory.starts_with(&self.root))
    }

    pub fn open(&self) -> io::Result<File> {
        let file = File::open(&self.directory)?;
        if file.metadata()?.ino() == self.id {
            Ok(file)
        } else {
            Err(io::ErrorKind::NotFound.into())
        }
    }

    /// Its own processes, and then those of the cgroups below it.
    pub fn processes(&self) -> Vec<u32> {
        let (mut processes, mut ahead) = (Vec::new(), vec![self.directory.clone()]);
        while let Some(directory) = ahead.pop() {
            let listed = fs::read_to_string(directory.join("cgroup.procs")).unwrap_or_default();
            processes.extend(listed.lines().filter_map(|pid| pid.parse::<u32>().ok()));
            let below = children(&directory).unwrap_or_default();
            ahead.extend(below.into_iter().map(|name| directory.join(name)));
        }
        processes
    }
}

fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        // ENODEV comes from a cgroup that is being removed.
        Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENODEV)) => Ok(None),
        result => result.map(Some),
    }
}

fn id_of(directory: &Path) -> io::Result<Option<u64>> {
    Ok(unless_gone(fs::metadata(directory))?.filter(fs::Metadata::is_dir).map(|it| it.ino()))
}

fn is_mounted(place: &Path) -> io::Result<bool> {
    place.join("cgroup.controllers").try_exists()
}

/// The mount that shows most of the tree.
fn mount_point() -> io::Result<PathBuf> {
    let mounts = fs::read("/proc/self/mountinfo")?;
    let mounts = String::from_utf8_lossy(&mounts);
    let mounts = mounts.lines().filter(|mount| mount.contains(" - cgroup2 ")).filter_map(|mount| {
        let mut fields = mount.split(' ').skip(3);
        Some((fields.next()?, PathBuf::from(fields.next()?.replace("\\040", " "))))
    });
    let mut mounts: Vec<_> = mounts.collect();
    mounts.sort_by_key(|(root, _)| root.len());
    for (_, place) in mounts {
        if is_mounted(&place)? {
            return Ok(place);
        }
    }
    Err(io::Error::other(NOT_MOUNTED))
}

fn children(directory: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in unless_gone(fs::read_dir(directory))?.into_iter().flatten() {
        let Some(entry) = unless_gone(entry)? else { break };
        if unless_gone(entry.file_type())?.is_some_and(|kind| kind.is_dir()) {
            names.extend(entry.file_name().into_string());
        }
    }
    Ok(names)
}

/// The cgroups whose names are wanted. A user can make any name in a directory of their own, so
/// those are searched only if root's have no match. Then `follow` is told of each directory in
/// which one could appear.
fn search(
    root: &Path,
    is_wanted: impl Fn(&str) -> bool,
    may_hold: impl Fn(&str) -> bool,
    mut follow: impl FnMut(&Path),
) -> io::Result<Vec<PathBuf>> {
    let (mut found, mut ahead) = (Vec::new(), vec![root.to_owned()]);
    for only_roots in [true, false] {
        let (mut searched, mut delegated) = (Vec::new(), Vec::new());
        while let Some(directory) = ahead.pop() {
            let Some(facts) = unless_gone(fs::metadata(&directory))? else { continue };
            if only_roots && facts.uid() != 0 {
                delegated.push(directory);
                continue;
            }
            for name in children(&directory)? {
                if is_wanted(&name) {
                    found.push(directory.join(name));
                } else if may_hold(&name) {
                    ahead.push(directory.join(name));
                }
            }
            searched.push(directory);
        }
        if !found.is_empty() {
            break;
        }
        searched.iter().for_each(|directory| follow(directory));
        ahead = delegated;
    }
    found.sort();
    Ok(found)
}

/// Only slices are searched: a unit of the same name below anything else is a user's or a container's.
fn find_unit(root: &Path, unit: &str, routes: &mut Routes) -> io::Result<Vec<PathBuf>> {
    if unit == "-.slice" {
        return Ok(vec![root.into()]);
    }
    // systemd escapes a name that could be taken for one of the kernel's files.
    let escaped = format!("_{unit}");
    let is_unit = |name: &str| name.strip_prefix('_').unwrap_or(name) == unit;
    search(
        root,
        is_unit,
        |name| name.ends_with(".slice"),
        |slice| {
            routes.add_subdirectories(slice, "slice");
            routes.add_file(&slice.join(unit));
            routes.add_file(&slice.join(&escaped));
        },
    )
}

/// Other containers are not searched, since they may name their cgroups as they like.
fn find_container(root: &Path, id: &str, routes: &mut Routes) -> io::Result<Vec<PathBuf>> {
    let may_hold = |name: &str| !name.ends_with(".scope") && !ids_in(name).any(is_full_id);
    search(
        root,
        |name| is_container(name, id),
        may_hold,
        |directory| routes.add_subdirectories(directory, ""),
    )
}

fn is_container(name: &str, id: &str) -> bool {
    let abbreviates = |full: &str| id.len() >= SHORT_ID && is_full_id(full) && full.starts_with(id);
    ids_in(name).any(|found| found == id || abbreviates(found))
}

fn ids_in(name: &str) -> impl Iterator<Item = &str> {
    // With no systemd to read it, containerd leaves a name as `SLICE:cri-containerd:ID`.
    let name = name.strip_suffix(".scope").or(name.rsplit(':').next()).unwrap_or(name);
    RUNTIMES.iter().filter_map(move |runtime| name.strip_prefix(runtime))
}

fn is_full_id(id: &str) -> bool {
    id.len() == FULL_ID && id.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_container_is_known_under_each_runtime_and_its_monitor_is_not() {
        let id = "0123456789abcdef".repeat(4);
        for (name, expected) in [
            ("ID", true),
            ("docker-ID.scope", true),
            ("cri-containerd-ID.scope", true),
            ("kubepods-pod1.slice:cri-containerd:ID", true),
            ("crio-ID", true),
            ("crio-conmon-ID.scope", false),
            ("libpod-conmon-ID.scope", false),
            ("ID.service", false),
        ] {
            let name = name.replace("ID", &id);
            assert_eq!(is_container(&name, &id), expected, "{name}");
            assert_eq!(is_container(&name, &id[..SHORT_ID]), expected, "{name}");
            assert!(!is_container(&name, &id[..SHORT_ID - 1]), "{name}");
        }
    }
}
