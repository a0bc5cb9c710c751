//! What the daemon asks of the loader, and what it gets back.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Error, Subject};

/// Which parts of one object to load, and where to pin them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Load {
    pub loader: bpfapp_object::Loader,
    /// No other program of the object is loaded.
    pub programs: Vec<ProgramLoad>,
    /// By map name; data sections go by their section name, such as `.rodata`.
    pub maps: BTreeMap<String, MapLoad>,
    /// Applied to the data sections that this load creates, never to reused ones.
    pub globals: Vec<Patch>,
}

impl Load {
    /// Writes the globals of the data section `map` into its `contents`.
    pub(crate) fn patch(&self, map: &str, contents: &mut [u8]) -> Result<(), Error> {
        for patch in self.globals.iter().filter(|patch| patch.map == map) {
            let (start, size) = (patch.offset as usize, contents.len());
            let end = start + patch.bytes.len();
            let place = contents.get_mut(start..end).ok_or_else(|| {
                Subject::Map(map.into()).refused(format_args!(
                    "a global ends at byte {end}, but the section has {size}"
                ))
            })?;
            place.copy_from_slice(&patch.bytes);
        }
        Ok(())
    }

    /// Fails if the request names a map for which `exists` is false.
    pub(crate) fn check_maps(&self, exists: impl Fn(&str) -> bool) -> Result<(), Error> {
        let patched = self.globals.iter().map(|patch| &patch.map);
        match self.maps.keys().chain(patched).find(|name| !exists(name)) {
            Some(name) => Err(Subject::Map(name.clone()).refused("the object has no such map")),
            None => Ok(()),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProgramLoad {
    pub name: String,
    /// The target of a program that the kernel loads for one, overriding its section's.
    pub function: Option<String>,
    /// Whether a uprobe is to run only in the cgroup that its link's cookie names.
    pub tests_cgroup: bool,
    /// For TC: load it as a chain of one that proceeds on these verdicts, if that can be done.
    pub proceed_on: Option<Vec<i32>>,
    pub pin: PathBuf,
    /// For XDP and TC: where to pin the blueprint that lets the program join a chain. For
    /// struct_ops: where to pin the table, while `pin` gets its first function.
    pub companion: Option<PathBuf>,
}

impl ProgramLoad {
    pub(crate) fn subject(&self) -> Subject {
        Subject::Program(self.name.clone())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MapLoad {
    /// A map that is pinned here already is used as it is; otherwise a new one is pinned here.
    pub pin: PathBuf,
    pub max_entries: Option<u32>,
}

/// Bytes to write into a data section before its programs are verified.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Patch {
    pub map: String,
    pub offset: u32,
    #[serde(with = "hex")]
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Hook {
    Xdp,
    Tc,
}

/// The programs to link into one, in running order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChainLoad {
    pub hook: Hook,
    pub members: Vec<ChainMember>,
    /// An empty directory in bpffs.
    pub directory: PathBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChainMember {
    /// The map id of the note that holds the member's blueprint.
    pub blueprint: u32,
    /// The verdicts after which the next member runs.
    pub proceed_on: Vec<i32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LoadedChain {
    /// For each member, whether it runs without a function call.
    pub inlined: Vec<bool>,
    pub segments: usize,
}
