//! How a link names a network namespace other than the daemon's own.

use std::{
    fmt, fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::group;
use crate::{Fault, Origin, tree::Fields};

const NAMED: &str = "/run/netns";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Netns {
    File(PathBuf),
    /// That of the Kubernetes pod with this UID.
    Pod {
        pod: String,
    },
}

impl Netns {
    /// `netns = "*"`
    pub(super) fn every() -> Self {
        Self::File(Path::new(NAMED).join("*"))
    }

    /// Those that `ip netns` lists.
    pub(super) fn named() -> io::Result<Vec<Self>> {
        let mut paths = match fs::read_dir(NAMED) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            entries => entries?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?,
        };
        paths.sort();
        Ok(paths.into_iter().map(Self::File).collect())
    }

    pub(super) fn read(origin: &Origin, fields: Fields<'_>) -> Result<Option<Self>, Fault> {
        let file = fields.read("netns", |field| match field.text()? {
            "" | "." | ".." => Err(field.expected("a namespace's name or path")),
            path if path.contains('/') => Ok(field.node.origin.resolve(path)),
            name => Ok(Path::new(NAMED).join(name)),
        })?;
        match (file, fields.read("pod", group::pod)?) {
            (Some(_), Some(_)) => {
                Err(origin.fault("a link takes `netns` or `pod`, not both\n  make it two links"))
            }
            (file, pod) => Ok(file.map(Self::File).or(pod.map(|pod| Self::Pod { pod }))),
        }
    }
}

impl fmt::Display for Netns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.strip_prefix(NAMED).unwrap_or(path).display().fmt(f),
            Self::Pod { pod } => write!(f, "pod {pod}"),
        }
    }
}
