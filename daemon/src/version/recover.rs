//! Reading a version from its pins, and putting back the pins that something else removed.

use std::{
    collections::BTreeMap,
    fs, io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::MetadataExt,
    },
    path::{Path, PathBuf},
};

use bpfapp_api::{Application, Digest, Name, Origin};
use bpfapp_loader::proceeds_alone_on;
use bpfapp_object::Kind;
use libbpf_rs::MapInfo;
use tracing::warn;

use super::{Instance, Loaded, PinnedMap, Version, record_in};
use crate::{
    disk,
    hooks::Member,
    pins::{self, Pinned},
    store::{Record, Store},
};

const KERNEL_NAME_BYTES: usize = 15;

type Open = fn(Pinned, &Path) -> io::Result<Option<OwnedFd>>;

impl Version {
    /// The generation of the version in `directory`, if that was finished.
    pub fn generation_in(directory: &Path) -> Option<u64> {
        fs::read_link(directory.join("generation")).ok()?.to_str()?.parse().ok()
    }

    /// Takes over what an earlier daemon pinned in `directory`, however damaged. `members` are
    /// its places on network hooks.
    pub fn adopt(
        name: &Name,
        directory: PathBuf,
        store: &Store,
        members: &[Member],
    ) -> io::Result<Option<Self>> {
        let is_lost = !directory.is_dir();
        if is_lost && members.is_empty() {
            return Ok(None);
        }
        let (record, certain) = match store.record_at(&record_in(&directory)) {
            Ok(record) => (record, true),
            Err(error) if pins::is_shortage(&error) => return Err(error),
            Err(error) => {
                warn!(bpfapp = %name, "cannot read the record of what runs: {error}; it will be loaded anew");
                (store.last_good(name).unwrap_or_else(|_| unknown(name, &directory)), false)
            }
        };
        let generation = Self::generation_in(&directory).unwrap_or(0);
        let (maps, programs, inodes) = Default::default();
        let mut version = Self { directory, generation, record, certain, maps, programs, inodes };
        for (name, id) in members.iter().filter(|_| is_lost).flat_map(|member| &member.maps) {
            if let Ok(map) = bpf::map_by_id(*id) {
                version.pin_again(name, &map)?;
            }
        }
        version.read_pins()?;
        version.reclaim_maps()?;
        Ok(Some(version))
    }

    /// Whether the pins were built from the record with this digest, even if that has been lost.
    pub fn was_built_from(&self, digest: Digest) -> bool {
        fs::read_link(record_in(&self.directory))
            .is_ok_and(|record| record.ends_with(digest.to_string()))
    }

    fn read_pins(&mut self) -> io::Result<()> {
        self.read_pins_by(Pinned::open)
    }

    /// For pins that we have just made, and that need no test of what they are.
    pub(super) fn read_own_pins(&mut self) -> io::Result<()> {
        self.read_pins_by(|_, pin| pins::open_any(pin))
    }

    fn read_pins_by(&mut self, open: Open) -> io::Result<()> {
        (self.maps, self.programs, self.inodes) = Default::default();
        for entry in disk::names_in(&self.directory.join("maps"))? {
            if let Some(name) = pins::unescape(&entry)
                && let Some((map, _)) = self.open(open, Pinned::Map, &self.map_pin(&name))?
            {
                self.maps.insert(name, PinnedMap::of(&map)?);
            }
        }
        if !self.certain {
            return Ok(());
        }
        let application = self.record.application.clone();
        for instance in Instance::all_of(&application).into_keys() {
            let kind = &application.programs[&instance.program].kind;
            let Some((_, id)) = self.open(open, Pinned::Program, &self.program_pin(&instance))?
            else {
                continue;
            };
            let mut loaded = Loaded { id, companion: None, proceeds_alone_on: None };
            if super::has_companion(kind) {
                let pinned = if *kind == Kind::StructOps { Pinned::Map } else { Pinned::Note };
                let Some((map, id)) = self.open(open, pinned, &self.companion_pin(&instance))?
                else {
                    continue;
                };
                loaded.companion = Some(id);
                if *kind == Kind::Tc {
                    loaded.proceeds_alone_on = proceeds_alone_on(map)?.map(Into::into);
                }
            }
            self.programs.insert(instance, loaded);
        }
        Ok(())
    }

    /// A pin's object and its id.
    fn open(&mut self, open: Open, kind: Pinned, pin: &Path) -> io::Result<Option<(OwnedFd, u32)>> {
        // Asked first, so that it is never that of a pin which has replaced the one that we open.
        let inode = inode_of(pin);
        let Some(object) = open(kind, pin)? else { return Ok(None) };
        let id = bpf::id_of(&object)?;
        self.inodes.extend(inode.map(|inode| (id, inode)));
        Ok(Some((object, id)))
    }

    /// A map whose pin is lost lives on in the programs that use it, with its contents.
    fn reclaim_maps(&mut self) -> io::Result<()> {
        let mut used = Vec::new();
        let programs = self.directory.join("programs");
        for entry in disk::names_in(&programs)? {
            if let Some(program) = Pinned::Program.open(&programs.join(entry))? {
                used.extend(bpf::maps_of(&program)?);
            }
        }
        for &id in &used {
            if self.maps.values().any(|map| map.id == id) {
                continue;
            }
            let map = bpf::map_by_id(id)?;
            let info = MapInfo::new(map.as_fd()).map_err(io::Error::other)?;
            let kernel_name = info.name().unwrap_or_default();
            let fits = |name: &&String| {
                name.get(..KERNEL_NAME_BYTES).unwrap_or(name) == kernel_name
                    && self.maps.get(*name).is_none_or(|pinned| !used.contains(&pinned.id))
            };
            let candidates = self.record.application.maps.keys().filter(fits);
            if let Some(name) = candidates.min_by_key(|name| self.maps.contains_key(*name)).cloned()
            {
                self.pin_again(&name, &map)?;
            }
        }
        Ok(())
    }

    fn pin_again(&mut self, name: &str, map: &OwnedFd) -> io::Result<()> {
        let facts = PinnedMap::of(map)?;
        if self.has_emptied(name, &facts)? {
            self.maps.remove(name);
            return disk::remove_tree(&self.map_pin(name));
        }
        warn!(bpfapp = %self.application().name, "the pin of map {name} was lost: pinned again");
        self.maps.insert(name.into(), facts);
        pins::replace(map, &self.map_pin(name))
    }

    /// Whether this is a program array that has lost its spare pin too.
    fn has_emptied(&self, name: &str, map: &PinnedMap) -> io::Result<bool> {
        Ok(map.is_program_array() && !pins::holds(&self.spare_pin(name), map.id)?)
    }

    /// Each pin that should be there: its path, its object's id and how to open that object.
    fn expected_pins(
        &self,
    ) -> impl Iterator<Item = (PathBuf, u32, fn(u32) -> io::Result<OwnedFd>)> {
        let by_id: [fn(u32) -> io::Result<OwnedFd>; 2] = [bpf::map_by_id, bpf::program_by_id];
        let [map_by_id, program_by_id] = by_id;
        let maps = self.maps.iter().map(move |(name, map)| (self.map_pin(name), map.id, map_by_id));
        maps.chain(self.programs.iter().flat_map(move |(instance, loaded)| {
            let companion = loaded
                .companion
                .map(|companion| (self.companion_pin(instance), companion, map_by_id));
            companion.into_iter().chain([(self.program_pin(instance), loaded.id, program_by_id)])
        }))
    }

    /// A pin that something else has removed or replaced.
    pub fn lost_pin(&self) -> Option<PathBuf> {
        let lost = |(pin, id, _): &(PathBuf, u32, _)| {
            let is_known = inode_of(pin).is_some_and(|inode| self.inodes.contains(&(*id, inode)));
            !is_known && !pins::holds(pin, *id).unwrap_or(true)
        };
        self.expected_pins().find(lost).map(|(pin, ..)| pin)
    }

    /// Pins again what is still in the kernel. The result lacks what is not.
    pub fn mend(&self, store: &Store) -> io::Result<Self> {
        let mut emptied = Vec::new();
        for (name, map) in &self.maps {
            emptied.extend(self.has_emptied(name, map)?.then_some(map.id));
        }
        for (pin, id, open) in self.expected_pins() {
            if pins::holds(&pin, id)? {
                continue;
            }
            warn!(bpfapp = %self.application().name, "{} was removed by another tool", pin.display());
            match open(id) {
                Ok(_) if pin.starts_with(self.directory.join("maps")) && emptied.contains(&id) => {
                    disk::remove_tree(&pin)?
                }
                Ok(object) => pins::replace(&object, &pin)?,
                Err(error) if error.kind() == io::ErrorKind::NotFound => disk::remove_tree(&pin)?,
                Err(error) => return Err(error),
            }
        }
        pins::make_directory(&self.directory)?;
        if self.certain {
            self.seal(store)?;
        }
        let mut mended = self.clone();
        mended.read_pins()?;
        mended.pin_spares()?;
        Ok(mended)
    }
}

fn inode_of(pin: &Path) -> Option<u64> {
    pin.symlink_metadata().ok().map(|pin| pin.ino())
}

/// Stands in for a record of which nothing is known.
fn unknown(name: &Name, directory: &Path) -> Record {
    let nothing = Digest::of(&[]);
    let application = Application {
        name: name.clone(),
        description: String::new(),
        files: Vec::new(),
        bytecode: nothing,
        bytecode_origin: Origin { file: directory.into(), line: 0 },
        bytecode_name: String::new(),
        image: None,
        for_kernels: None,
        text: String::new(),
        rolled_back: false,
        programs: BTreeMap::new(),
        globals: BTreeMap::new(),
        maps: BTreeMap::new(),
    };
    Record { digest: nothing, application: application.into() }
}
