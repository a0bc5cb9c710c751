//! A cgroup, and the processes in it.

mod names;
mod sandbox;
mod tree;

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{DirEntryExt, MetadataExt},
    path::{Path, PathBuf},
};

pub use sandbox::network_of_pod;
pub use tree::Tree;

#[derive(Clone, Debug)]
pub struct Cgroup {
    root: PathBuf,
    directory: PathBuf,
    /// One that is made anew under the same name has another.
    pub id: u64,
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
fn processes_in(directory: &Path) -> impl Iterator<Item = u32> {
    let (mut ahead, mut last) = (vec![directory.to_owned()], None::<PathBuf>);
    let next_cgroup = move || {
        // Only now, since most callers stop at the first process.
        if let Some(parent) = last.take() {
            let mut below = children(&parent).unwrap_or_default();
            below.sort_unstable();
            ahead.extend(below.into_iter().rev().map(|(_, name)| parent.join(name)));
        }
        let list = last.insert(ahead.pop()?).join("cgroup.procs");
        let listed = fs::read_to_string(list).unwrap_or_default();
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
