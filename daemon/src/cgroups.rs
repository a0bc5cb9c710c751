//! Finding units, containers and pods in the cgroup tree, with no help from systemd or a runtime.

use std::{
    collections::HashMap,
    fs::{self, File},
    io,
    os::unix::fs::{DirEntryExt, MetadataExt},
    path::{Path, PathBuf},
    rc::Rc,
};

use bpfapp_api::Group;

use crate::watch::Routes;

/// What runtimes put before a container's id in the name of its cgroup.
const RUNTIMES: [&str; 6] = ["", "cri-containerd-", "crio-", "docker-", "libpod-", "nerdctl-"];
const NOT_MOUNTED: &str = "cgroup2 is not mounted\n  mount it at /sys/fs/cgroup";
const FULL_ID: usize = 64;
const SHORT_ID: usize = 12;
/// A static pod's; the others have dashes too.
const SHORTEST_UID: usize = 32;

/// The tree as one pass sees it. Each directory is read once, however many links look in it.
#[derive(Default)]
pub struct Tree {
    root: Option<PathBuf>,
    listings: HashMap<PathBuf, Option<Rc<Listing>>>,
}

struct Listing {
    is_roots: bool,
    children: Vec<(u64, String)>,
}

#[derive(Clone, Debug)]
pub struct Cgroup {
    root: PathBuf,
    directory: PathBuf,
    /// One that is made anew under the same name has another.
    pub id: u64,
}

impl Tree {
    /// The inner error says what is awaited, and the outer says nothing of whether it exists.
    /// `routes` gets the directories that would change the result.
    pub fn find(
        &mut self,
        group: &Group,
        routes: &mut Routes,
    ) -> io::Result<Result<Cgroup, String>> {
        let root = self.root()?;
        let (found, awaited) = match group {
            Group::Cgroup(path) => {
                let inside = path.strip_prefix(&root).or(path.strip_prefix("/")).unwrap_or(path);
                (vec![root.join(inside)], format!("no {group}"))
            }
            Group::Unit(unit) => (find_unit(self, unit, routes)?, format!("{unit} is not running")),
            Group::Container(id) => (find_container(self, id, routes)?, format!("no {group}")),
            Group::Pod(uid) => (find_pod(self, uid, routes)?, format!("no {group}")),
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
            Some((directory, id)) => Ok(Ok(Cgroup { root, directory, id })),
            None if is_mounted(&root)? => Ok(Err(awaited)),
            None => Err(io::Error::other(NOT_MOUNTED)),
        }
    }

    fn root(&mut self) -> io::Result<PathBuf> {
        let root = self.root.take().map_or_else(mount_point, Ok)?;
        Ok(self.root.insert(root).clone())
    }

    /// `None` if it has gone.
    fn list(&mut self, directory: &Path) -> io::Result<Option<Rc<Listing>>> {
        if let Some(listing) = self.listings.get(directory) {
            return Ok(listing.clone());
        }
        let (facts, children) = (unless_gone(fs::metadata(directory))?, children(directory)?);
        let listing = facts.map(|facts| Rc::new(Listing { is_roots: facts.uid() == 0, children }));
        self.listings.insert(directory.into(), listing.clone());
        Ok(listing)
    }
}

impl Cgroup {
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// The ids of those directly below it.
    pub fn children(&self) -> io::Result<Vec<u64>> {
        Ok(children(&self.directory)?.into_iter().map(|(id, _)| id).collect())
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

    pub fn processes(&self) -> Vec<u32> {
        processes_in(&self.directory).collect()
    }
}

/// A cgroup's own processes, and then those of the cgroups below it, from the oldest cgroup on.
pub fn processes_in(directory: &Path) -> impl Iterator<Item = u32> {
    let mut ahead = vec![directory.to_owned()];
    let next_cgroup = move || {
        let directory = ahead.pop()?;
        let mut below = children(&directory).unwrap_or_default();
        below.sort_unstable();
        ahead.extend(below.into_iter().rev().map(|(_, name)| directory.join(name)));
        let listed = fs::read_to_string(directory.join("cgroup.procs")).unwrap_or_default();
        Some(listed.lines().filter_map(|pid| pid.parse().ok()).collect::<Vec<u32>>())
    };
    std::iter::from_fn(next_cgroup).flatten()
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

/// Their ids, which rise with time, and their names.
fn children(directory: &Path) -> io::Result<Vec<(u64, String)>> {
    let mut names = Vec::new();
    for entry in unless_gone(fs::read_dir(directory))?.into_iter().flatten() {
        let Some(entry) = unless_gone(entry)? else { break };
        if unless_gone(entry.file_type())?.is_some_and(|kind| kind.is_dir()) {
            names.extend(entry.file_name().into_string().map(|name| (entry.ino(), name)));
        }
    }
    Ok(names)
}

/// The cgroups whose names are wanted. A user can make any name in a directory of their own, so
/// those are searched only if root's have no match. Then `follow` is told of each directory in
/// which one could appear.
fn search(
    tree: &mut Tree,
    is_wanted: impl Fn(&str) -> bool,
    may_hold: impl Fn(&str) -> bool,
    mut follow: impl FnMut(&Path),
) -> io::Result<Vec<PathBuf>> {
    let (mut found, mut ahead) = (Vec::new(), vec![tree.root()?]);
    for only_roots in [true, false] {
        let (mut searched, mut delegated) = (Vec::new(), Vec::new());
        while let Some(directory) = ahead.pop() {
            let Some(listing) = tree.list(&directory)? else { continue };
            if only_roots && !listing.is_roots {
                delegated.push(directory);
                continue;
            }
            for (_, name) in &listing.children {
                if is_wanted(name) {
                    found.push(directory.join(name));
                } else if may_hold(name) {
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
fn find_unit(tree: &mut Tree, unit: &str, routes: &mut Routes) -> io::Result<Vec<PathBuf>> {
    if unit == "-.slice" {
        return Ok(vec![tree.root()?]);
    }
    // systemd escapes a name that could be taken for one of the kernel's files.
    let escaped = format!("_{unit}");
    let is_unit = |name: &str| name.strip_prefix('_').unwrap_or(name) == unit;
    search(
        tree,
        is_unit,
        |name| name.ends_with(".slice"),
        |slice| {
            routes.add_subdirectories(slice, "slice");
            routes.add_file(&slice.join(unit));
            routes.add_file(&slice.join(&escaped));
        },
    )
}

/// Containers are not searched, since they may name their cgroups as they like.
fn is_outside_containers(name: &str) -> bool {
    !name.ends_with(".scope") && !ids_in(name).any(is_full_id)
}

fn find_pod(tree: &mut Tree, uid: &str, routes: &mut Routes) -> io::Result<Vec<PathBuf>> {
    search(
        tree,
        |name| is_pod(name, uid),
        |name| is_outside_containers(name) && uid_in(name).is_none_or(|it| it.len() < SHORTEST_UID),
        |directory| routes.add_subdirectories(directory, ""),
    )
}

/// The kubelet makes `podUID`, or through systemd `PARENTS-podUID.slice` with `_` for each dash.
fn uid_in(name: &str) -> Option<&str> {
    let slice = name.strip_suffix(".slice").and_then(|slice| slice.rsplit('-').next());
    slice.unwrap_or(name).strip_prefix("pod")
}

fn is_pod(name: &str, uid: &str) -> bool {
    let unescape = |byte| if byte == b'_' { b'-' } else { byte };
    uid_in(name).is_some_and(|found| found.bytes().map(unescape).eq(uid.bytes()))
}

fn find_container(tree: &mut Tree, id: &str, routes: &mut Routes) -> io::Result<Vec<PathBuf>> {
    search(
        tree,
        |name| is_container(name, id),
        is_outside_containers,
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
    fn a_pod_is_known_under_both_of_the_kubelets_drivers() {
        for (name, expected) in [
            ("pod12ab-34cd", true),
            ("kubepods-pod12ab_34cd.slice", true),
            ("kubelet-kubepods-burstable-pod12ab_34cd.slice", true),
            ("pod12ab-34cde", false),
            ("kubepods-pod12ab_34cd.slice:cri-containerd:1", false),
            ("pod12ab-34cd.service", false),
        ] {
            assert_eq!(is_pod(name, "12ab-34cd"), expected, "{name}");
        }
    }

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
