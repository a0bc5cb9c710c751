//! One version of an application in the kernel: a directory of pins, and the record it was built from.

mod build;
mod entries;
mod globals;
mod plan;
mod recover;
mod retire;
pub mod sharing;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use bpfapp_api::{Application, Target};
use bpfapp_object::Kind;
pub use build::Build;
pub use entries::EntryEdits;
use libbpf_rs::{MapInfo, MapType};
use nix::fcntl::{AT_FDCWD, RenameFlags, renameat2};
pub use plan::Fate;
pub use retire::{retire, retire_unless_running, unpin_links};

use crate::{
    disk,
    pins::{self, escape},
    store::{Record, Store},
};

const RECORD: &str = "record";

/// A program as the kernel loads it. One that is verified against its target is loaded once for each.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instance {
    pub program: String,
    pub function: Option<String>,
    /// It runs behind a test of the process's cgroup.
    pub tests_cgroup: bool,
}

impl Instance {
    pub fn new(program: &str, target: Option<&Target>) -> Self {
        let function = match target {
            Some(Target::Trampoline { function } | Target::Iterator { name: function, .. }) => {
                Some(function.clone())
            }
            _ => None,
        };
        let tests_cgroup =
            target.and_then(Target::user_code).is_some_and(|code| code.group.is_some());
        Self { program: program.into(), function, tests_cgroup }
    }

    /// Each instance that `application` needs, and whether it cannot do without it.
    fn all_of(application: &Application) -> BTreeMap<Self, bool> {
        let mut instances = BTreeMap::new();
        for (name, program) in &application.programs {
            let per_function = program.kind.is_loaded_for_target();
            let kernel_may_lack =
                per_function || matches!(program.kind, Kind::StructOps | Kind::Netfilter);
            if program.links.is_empty() {
                let function = program.section_target.clone().filter(|_| per_function);
                instances.insert(Self { function, ..Self::new(name, None) }, true);
            }
            for link in &program.links {
                let required = instances.entry(Self::new(name, Some(&link.target))).or_default();
                *required |= !(kernel_may_lack && link.optional);
            }
        }
        instances
    }

    fn pin_name(&self) -> String {
        match &self.function {
            None if self.tests_cgroup => format!("{}+in-cgroup", escape(&self.program)),
            None => escape(&self.program),
            Some(function) => format!("{}+{}", escape(&self.program), escape(function)),
        }
    }
}

/// The directory of the pins that some programs have beside their own: see [`Loaded::companion`].
const COMPANIONS: &str = "images";

fn has_companion(kind: &Kind) -> bool {
    matches!(kind, Kind::Xdp | Kind::Tc | Kind::StructOps)
}

#[derive(Clone, Debug)]
pub struct Loaded {
    pub id: u32,
    /// The map id of the blueprint from which an XDP or TC program is linked into chains, or of a
    /// struct_ops table.
    pub companion: Option<u32>,
    /// If a TC program was loaded as a chain of one, the verdicts on which that proceeds.
    pub proceeds_alone_on: Option<Box<[i32]>>,
}

#[derive(Clone, Copy, Debug)]
pub struct PinnedMap {
    pub id: u32,
    pub map_type: u32,
    pub key_size: u32,
    pub value_size: u32,
    pub max_entries: u32,
}

impl PinnedMap {
    fn is_program_array(&self) -> bool {
        self.map_type == u32::from(MapType::ProgArray)
    }

    fn of(map: &impl std::os::fd::AsFd) -> io::Result<Self> {
        let info = MapInfo::new(map.as_fd()).map_err(io::Error::other)?.info;
        let (key_size, value_size) = (info.key_size, info.value_size);
        Ok(Self {
            id: info.id,
            map_type: info.type_,
            key_size,
            value_size,
            max_entries: info.max_entries,
        })
    }
}

#[derive(Clone, Debug)]
pub struct Version {
    directory: PathBuf,
    /// Counts versions, so that a crash between two directories leaves no doubt which is newer.
    pub generation: u64,
    pub record: Record,
    /// False if the record is lost and this one is only our best guess.
    pub certain: bool,
    pub maps: BTreeMap<String, PinnedMap>,
    pub programs: BTreeMap<Instance, Loaded>,
    /// The inode of each pin that has been read, after its object's id. It is quicker to ask for.
    inodes: BTreeSet<(u32, u64)>,
}

impl Version {
    pub fn application(&self) -> &Application {
        &self.record.application
    }

    /// Whether all that the record names is in the kernel.
    pub fn is_whole(&self) -> bool {
        let has = |(instance, required): (Instance, bool)| {
            !required || self.programs.contains_key(&instance)
        };
        self.certain
            && Instance::all_of(self.application()).into_iter().all(has)
            && (self.programs.is_empty()
                || self.application().maps.keys().all(|name| self.maps.contains_key(name)))
    }

    pub fn map_pin(&self, name: &str) -> PathBuf {
        map_pin_in(&self.directory, name)
    }

    /// A program array empties with its last pin, so each has a second that nobody else knows of.
    fn spare_pin(&self, name: &str) -> PathBuf {
        self.directory.join("spares").join(escape(name))
    }

    fn pin_spares(&self) -> io::Result<()> {
        for (name, map) in self.maps.iter().filter(|(_, map)| map.is_program_array()) {
            if !pins::holds(&self.spare_pin(name), map.id)? {
                pins::replace(&bpf::map_by_id(map.id)?, &self.spare_pin(name))?;
            }
        }
        Ok(())
    }

    pub fn program_pin(&self, instance: &Instance) -> PathBuf {
        self.directory.join("programs").join(instance.pin_name())
    }

    /// What a link to `instance` runs, by its id and its pin: the program, or the table of struct_ops.
    pub fn linkable(&self, instance: &Instance) -> (u32, PathBuf) {
        match self.programs[instance] {
            Loaded { companion: Some(table), .. } => (table, self.companion_pin(instance)),
            Loaded { id, .. } => (id, self.program_pin(instance)),
        }
    }

    fn companion_pin(&self, instance: &Instance) -> PathBuf {
        self.directory.join(COMPANIONS).join(instance.pin_name())
    }

    /// Holds its links, but for those of XDP and TC, which belong to their hooks.
    pub fn links_directory(&self) -> PathBuf {
        links_in(&self.directory)
    }

    /// Marks the directory as a finished version. The generation comes last.
    fn seal(&self, store: &Store) -> io::Result<()> {
        let record = store.record_path(self.record.digest);
        for (name, target) in [(RECORD, record), ("generation", self.generation.to_string().into())]
        {
            let link = self.directory.join(name);
            if symlink(&target, &link).is_err()
                && fs::read_link(&link).ok().as_ref() != Some(&target)
            {
                disk::remove_tree(&link)?;
                symlink(target, link)?;
            }
        }
        Ok(())
    }

    /// Makes this staged version the current one, in one step. What was current is left in the
    /// staging directory.
    pub fn commit(&self, current: PathBuf) -> io::Result<Self> {
        let rename = || fs::rename(&self.directory, &current);
        match renameat2(AT_FDCWD, &self.directory, AT_FDCWD, &current, RenameFlags::RENAME_EXCHANGE)
        {
            Err(nix::Error::ENOENT) => rename().or_else(|_| {
                pins::make_directory(&current.with_file_name("")).and_then(|()| rename())
            })?,
            exchanged => exchanged?,
        }
        Ok(Self { directory: current, ..self.clone() })
    }
}

/// The link to the record that the version in `directory` was built from.
pub fn record_in(directory: &Path) -> PathBuf {
    directory.join(RECORD)
}

pub fn links_in(directory: &Path) -> PathBuf {
    directory.join("links")
}

fn map_pin_in(directory: &Path, name: &str) -> PathBuf {
    directory.join("maps").join(escape(name))
}
