//! Our directory in bpffs.

use std::{
    fs, io,
    os::fd::{AsFd, AsRawFd, OwnedFd},
    path::{Path, PathBuf},
};

pub use bpfapp_api::pin_name as escape;
use bpfapp_api::{Name, Paths};
use bpfapp_loader::note;
use libbpf_rs::MapInfo;

use crate::disk::{names_in, remove_tree};

pub struct Pins {
    paths: Paths,
    root: PathBuf,
}

impl Pins {
    pub fn new(paths: &Paths) -> Self {
        Self { paths: paths.clone(), root: paths.pins() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The version that runs.
    pub fn current(&self, name: &Name) -> PathBuf {
        self.paths.pins_of(name)
    }

    /// The version that is on its way in, or out.
    pub fn staging(&self, name: &Name) -> PathBuf {
        self.root.join("staging").join(escape(name))
    }

    /// The versions that have been replaced, and that a hook has refused to let go.
    pub fn stranded(&self, name: &Name) -> PathBuf {
        self.root.join("stranded").join(escape(name))
    }

    /// The marks of the applications that use maps of `owner`.
    pub fn users(&self, owner: &Name) -> PathBuf {
        self.all_users().join(escape(owner))
    }

    pub fn all_users(&self) -> PathBuf {
        self.root.join("users")
    }

    pub fn hooks(&self) -> PathBuf {
        self.root.join("hooks")
    }

    pub fn chains(&self) -> PathBuf {
        self.root.join("chains")
    }

    pub fn applications(&self) -> impl Iterator<Item = Name> {
        let pinned =
            ["apps", "staging", "stranded"].map(|directory| names_in(&self.root.join(directory)));
        pinned.into_iter().flatten().flatten().filter_map(|entry| unescape(&entry)?.parse().ok())
    }
}

pub fn unescape(escaped: &str) -> Option<String> {
    let mut parts = escaped.split('%');
    let mut bytes = parts.next()?.as_bytes().to_vec();
    for part in parts {
        let (code, rest) = part.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(code, 16).ok()?);
        bytes.extend(rest.as_bytes());
    }
    String::from_utf8(bytes).ok()
}

/// Pins `object` in place of whatever is at `path`, in one step.
pub fn replace(object: &impl AsFd, path: &Path) -> io::Result<()> {
    let Err(error) = bpf::pin(object, path) else { return Ok(()) };
    match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => {
            make_directory(&path.with_file_name(""))?;
            bpf::pin(object, path)
        }
        io::ErrorKind::AlreadyExists => {
            // No name is escaped to this.
            let draft = path.with_file_name("%draft");
            remove_tree(&draft)?;
            bpf::pin(object, &draft)?;
            fs::rename(&draft, path).or_else(|error| match error.kind() {
                io::ErrorKind::IsADirectory => {
                    remove_tree(path).and_then(|()| fs::rename(draft, path))
                }
                _ => Err(error),
            })
        }
        _ => Err(error),
    }
}

/// Makes sure that `path` is a directory, whatever was there.
pub fn make_directory(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path).or_else(|error| {
        // After any other failure it may be a directory, with a hook's link in it.
        if !matches!(error.kind(), io::ErrorKind::AlreadyExists | io::ErrorKind::NotADirectory) {
            return Err(error);
        }
        remove_tree(&path.components().collect::<PathBuf>())?;
        fs::create_dir_all(path)
    })
}

#[derive(Clone, Copy)]
pub enum Pinned {
    Map,
    Note,
    Program,
    Link,
}

impl Pinned {
    /// Opens a pin. `None` means that it is missing or is something else; an error, that we cannot
    /// tell, which must never pass for a loss.
    pub fn open(self, path: &Path) -> io::Result<Option<OwnedFd>> {
        let Some(object) = open_any(path)? else {
            return Ok(None);
        };
        let kind = fs::read_link(format!("/proc/self/fd/{}", object.as_raw_fd()))?;
        let expected = match self {
            Self::Map | Self::Note => "map",
            Self::Program => "prog",
            Self::Link => "link",
        };
        let is_note = || {
            MapInfo::new(object.as_fd())
                .is_ok_and(|map| map.name().is_ok_and(|name| name == note::NAME))
        };
        let fits =
            kind.to_string_lossy().contains(expected) && (!matches!(self, Self::Note) || is_note());
        Ok(fits.then_some(object))
    }
}

/// Whether `path` still pins the object with this id.
pub fn holds(path: &Path, id: u32) -> io::Result<bool> {
    open_any(path)?.map_or(Ok(false), |object| Ok(bpf::id_of(&object)? == id))
}

/// Like [`Pinned::open`], for a caller that compares ids anyway.
pub fn open_any(path: &Path) -> io::Result<Option<OwnedFd>> {
    match bpf::open_pin(path) {
        Err(error) if is_shortage(&error) => Err(error),
        opened => Ok(opened.ok()),
    }
}

/// Whether a call failed for want of descriptors or memory, and so says nothing about its subject.
pub fn is_shortage(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_name_becomes_one_bpffs_entry_and_comes_back(name in ".*") {
            let escaped = escape(&name);
            prop_assert!(!escaped.contains(['.', '/', '\0', '+']));
            prop_assert_eq!(unescape(&escaped), Some(name));
        }
    }
}
