//! Finding units, containers and pods in the cgroup tree, with no help from systemd or a runtime.

use std::{
    collections::HashMap,
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    rc::Rc,
};

use bpfapp_api::Group;

use super::{Cgroup, children, id_of, is_mounted, names, unless_gone};
use crate::watch::Routes;

const NOT_MOUNTED: &str = "cgroup2 is not mounted\n  mount it at /sys/fs/cgroup";

/// The tree as one pass sees it. Each directory is read once, however many links look in it.
#[derive(Default)]
pub struct Tree {
    root: Option<PathBuf>,
    listings: HashMap<(Sort, PathBuf), Option<Rc<Listing>>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Sort {
    Unit,
    Pod,
    Container,
}

/// One directory, sorted for the search for one sort of group.
#[derive(Default)]
struct Listing {
    is_roots: bool,
    /// The ids and names of its cgroups, by [`Sort::keys`].
    by_key: HashMap<String, Vec<(u64, String)>>,
    /// The names of those that are searched in turn.
    holders: Vec<String>,
}

impl Sort {
    /// What a link could call the cgroup of this name.
    fn keys(self, name: &str) -> Vec<String> {
        match self {
            // systemd escapes a name that could be taken for one of the kernel's files.
            Self::Unit => vec![name.strip_prefix('_').unwrap_or(name).into()],
            Self::Pod => Vec::from_iter(names::uid_in(name)),
            Self::Container => names::ids_in(name).map(|id| names::abridge(id).into()).collect(),
        }
    }

    fn may_hold(self, name: &str) -> bool {
        match self {
            // A unit of the same name below anything but a slice is a user's or a container's.
            Self::Unit => name.ends_with(".slice"),
            Self::Pod => names::is_outside_pods(name),
            Self::Container => names::is_outside_containers(name),
        }
    }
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
        let mut found = match group {
            Group::Cgroup(path) => {
                let inside = path.strip_prefix(&root).or(path.strip_prefix("/")).unwrap_or(path);
                at_path(root.join(inside), routes)?
            }
            Group::Unit(unit) if unit == "-.slice" => at_path(root.clone(), routes)?,
            Group::Unit(unit) => self.search(Sort::Unit, unit, routes)?,
            Group::Container(id) => self.search(Sort::Container, id, routes)?,
            Group::Pod(uid) => self.search(Sort::Pod, uid, routes)?,
        };
        found.sort();
        found.dedup();
        match (&found[..], group) {
            ([(directory, id)], _) => {
                Ok(Ok(Cgroup { root, directory: directory.clone(), id: *id }))
            }
            ([(one, _), (other, _), ..], _) => Err(io::Error::other(format!(
                "it could be {} or {}\n  remove one, or give the whole id, or the path as `cgroup`",
                one.display(),
                other.display()
            ))),
            ([], _) if !is_mounted(&root)? => Err(io::Error::other(NOT_MOUNTED)),
            ([], Group::Unit(unit)) => Ok(Err(format!("{unit} is not running"))),
            ([], _) => Ok(Err(format!("no {group}"))),
        }
    }

    fn root(&mut self) -> io::Result<PathBuf> {
        let root = self.root.take().map_or_else(mount_point, Ok)?;
        Ok(self.root.insert(root).clone())
    }

    /// The directories and ids of the cgroups that are `wanted`. A user can make any name in a
    /// directory of their own, so those are searched only if root's have no match.
    fn search(
        &mut self,
        sort: Sort,
        wanted: &str,
        routes: &mut Routes,
    ) -> io::Result<Vec<(PathBuf, u64)>> {
        let key = if sort == Sort::Container { names::abridge(wanted) } else { wanted };
        let is_wanted = |name: &str| sort != Sort::Container || names::is_container(name, wanted);
        let (mut found, mut ahead) = (Vec::new(), vec![self.root()?]);
        for only_roots in [true, false] {
            let (mut searched, mut delegated) = (Vec::new(), Vec::new());
            while let Some(directory) = ahead.pop() {
                let Some(listing) = self.list(sort, &directory)? else { continue };
                if only_roots && !listing.is_roots {
                    delegated.push(directory);
                    continue;
                }
                let alike = listing.by_key.get(key).into_iter().flatten();
                let here: Vec<_> = alike.filter(|(_, name)| is_wanted(name)).collect();
                for (id, name) in &here {
                    routes.add_entry(&directory, name);
                    found.push((directory.join(name), *id));
                }
                let others =
                    listing.holders.iter().filter(|name| here.iter().all(|it| it.1 != **name));
                ahead.extend(others.map(|name| directory.join(name)));
                searched.push(directory);
            }
            if !found.is_empty() {
                break;
            }
            for directory in &searched {
                routes.add_subdirectories(directory, if sort == Sort::Unit { "slice" } else { "" });
                if sort == Sort::Unit {
                    routes.add_entry(directory, wanted);
                    routes.add_entry(directory, &format!("_{wanted}"));
                }
            }
            ahead = delegated;
        }
        Ok(found)
    }

    /// `None` if it has gone.
    fn list(&mut self, sort: Sort, directory: &Path) -> io::Result<Option<Rc<Listing>>> {
        let place = (sort, directory.to_owned());
        if let Some(listing) = self.listings.get(&place) {
            return Ok(listing.clone());
        }
        let (facts, mut listing) = (unless_gone(fs::metadata(directory))?, Listing::default());
        for (id, name) in children(directory)? {
            for key in sort.keys(&name) {
                listing.by_key.entry(key).or_default().push((id, name.clone()));
            }
            listing.holders.extend(Some(name).filter(|name| sort.may_hold(name)));
        }
        let listing = facts.map(|facts| Rc::new(Listing { is_roots: facts.uid() == 0, ..listing }));
        self.listings.insert(place, listing.clone());
        Ok(listing)
    }
}

fn at_path(directory: PathBuf, routes: &mut Routes) -> io::Result<Vec<(PathBuf, u64)>> {
    routes.add_file(&directory);
    Ok(Vec::from_iter(id_of(&directory)?.map(|id| (directory, id))))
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
