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
const FULL_ID: usize = 64;
const SHORT_ID: usize = 12;

#[derive(Clone, Debug)]
pub struct Cgroup {
    directory: PathBuf,
    /// One that is made anew under the same name has another.
    pub id: u64,
}

impl Cgroup {
    /// The error says what is awaited. `routes` gets the directories that would change the result.
    pub fn find(group: &Group, routes: &mut Routes) -> Result<Self, String> {
        let root = mount_point().ok_or("cgroup2 is not mounted\n  mount it at /sys/fs/cgroup")?;
        let (found, awaited) = match group {
            Group::Cgroup(path) => {
                let inside = path.strip_prefix(&root).or(path.strip_prefix("/")).unwrap_or(path);
                (vec![root.join(inside)], format!("no {group}"))
            }
            Group::Unit(unit) => (find_unit(&root, unit, routes), format!("{unit} is not running")),
            Group::Container(id) => (find_container(&root, id, routes), format!("no {group}")),
        };
        found.iter().for_each(|directory| routes.add_file(directory));
        match &found[..] {
            [] => Err(awaited),
            [directory] => {
                id_of(directory).map(|id| Self { directory: directory.clone(), id }).ok_or(awaited)
            }
            [one, other, ..] => Err(format!(
                "{group} could be {} or {}\n  give the whole id, or the path as `cgroup`",
                one.display(),
                other.display()
            )),
        }
    }

    pub fn exists(&self) -> bool {
        id_of(&self.directory) == Some(self.id)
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
            ahead.extend(children(&directory).into_iter().map(|name| directory.join(name)));
        }
        processes
    }
}

fn id_of(directory: &Path) -> Option<u64> {
    fs::metadata(directory).ok().filter(fs::Metadata::is_dir).map(|directory| directory.ino())
}

/// The mount that shows most of the tree.
fn mount_point() -> Option<PathBuf> {
    let mounts = fs::read("/proc/self/mountinfo").ok()?;
    let mounts = String::from_utf8_lossy(&mounts);
    let mounts = mounts.lines().filter(|mount| mount.contains(" - cgroup2 ")).filter_map(|mount| {
        let mut fields = mount.split(' ').skip(3);
        Some((fields.next()?, PathBuf::from(fields.next()?.replace("\\040", " "))))
    });
    let visible = mounts.filter(|(_, place)| place.join("cgroup.controllers").exists());
    visible.min_by_key(|(root, _)| root.len()).map(|(_, place)| place)
}

fn children(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let directories = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    directories.filter_map(|entry| entry.file_name().into_string().ok()).collect()
}

/// The cgroups nearest to the root whose names are wanted. If there is none, `follow` is told of
/// each directory in which one could appear.
fn search(
    root: &Path,
    is_wanted: impl Fn(&str) -> bool,
    may_hold: impl Fn(&str) -> bool,
    mut follow: impl FnMut(&Path),
) -> Vec<PathBuf> {
    let (mut level, mut searched) = (vec![root.to_owned()], Vec::new());
    while !level.is_empty() {
        let (mut found, mut next) = (Vec::new(), Vec::new());
        for directory in &level {
            for name in children(directory) {
                if is_wanted(&name) {
                    found.push(directory.join(name));
                } else if may_hold(&name) {
                    next.push(directory.join(name));
                }
            }
        }
        if !found.is_empty() {
            return found;
        }
        searched.extend(std::mem::replace(&mut level, next));
    }
    searched.iter().for_each(|directory| follow(directory));
    Vec::new()
}

/// Only slices are searched: a unit of the same name below anything else is a user's or a container's.
fn find_unit(root: &Path, unit: &str, routes: &mut Routes) -> Vec<PathBuf> {
    if unit == "-.slice" {
        return vec![root.into()];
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
fn find_container(root: &Path, id: &str, routes: &mut Routes) -> Vec<PathBuf> {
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
