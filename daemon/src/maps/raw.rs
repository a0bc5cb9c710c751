//! A map's entries as bytes. A value is one value, or in a per-CPU map one for each CPU in turn.

use std::{borrow::Cow, cell::OnceCell, collections::HashSet, io};

use bpf::{Cursor, Entries};
use bpfapp_object::map_type_name;
use libbpf_rs::{MapCore, MapHandle, MapType};
use libbpf_sys::{BPF_ANY, BPF_NOEXIST};

const BATCH_BYTES: usize = 256 << 10;
/// The kernel's own ENOTSUPP.
const NOT_SUPPORTED: i32 = 524;

pub struct RawMap {
    handle: MapHandle,
    /// How many values an entry has.
    cpus: usize,
    /// How far apart the kernel puts them.
    stride: usize,
    /// A trie's keys, once they have been needed.
    prefixes: OnceCell<HashSet<Vec<u8>>>,
}

impl RawMap {
    pub fn open(id: u32) -> io::Result<Self> {
        let handle = MapHandle::from_map_id(id).map_err(io::Error::other)?;
        let (entry, size) = (Entries::of(&handle)?.value_size(), handle.value_size() as usize);
        let stride = if handle.map_type().is_percpu() { size.next_multiple_of(8) } else { size };
        Ok(Self {
            handle,
            cpus: entry.checked_div(stride).unwrap_or(1),
            stride,
            prefixes: OnceCell::new(),
        })
    }

    pub fn key_size(&self) -> usize {
        self.handle.key_size() as usize
    }

    pub fn value_size(&self) -> usize {
        self.handle.value_size() as usize
    }

    pub fn is_per_cpu(&self) -> bool {
        self.handle.map_type().is_percpu()
    }

    pub fn is_trie(&self) -> bool {
        self.handle.map_type() == MapType::LpmTrie
    }

    pub fn is_array(&self) -> bool {
        matches!(self.handle.map_type(), MapType::Array | MapType::PercpuArray)
    }

    /// What a program would find under `key`: in a trie, the longest match.
    pub fn lookup(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let mut entry = vec![0; self.cpus * self.stride];
        Ok(Entries::of(&self.handle)?
            .lookup(key, &mut entry)?
            .then(|| self.unpadded(&entry).into()))
    }

    /// The entry with just this key.
    pub fn get(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let found = self.lookup(key)?;
        if found.is_none() || !self.is_trie() {
            return Ok(found);
        }
        // No call tells a trie's own entry from a shorter prefix's.
        let prefixes = self.prefixes.get_or_init(|| self.handle.keys().collect());
        Ok(found.filter(|_| prefixes.contains(key)))
    }

    pub fn set(&self, key: &[u8], value: &[u8]) -> io::Result<()> {
        if self.takes_descriptor(value) {
            return Err(io::Error::other(
                "its entries name file descriptors\n  write it through its pin, from the process that has them",
            ));
        }
        Entries::of(&self.handle)?
            .update(key, &self.padded(value)?, BPF_ANY)
            .map_err(|error| self.explain(error))
    }

    /// The kernel would look a number up among the daemon's descriptors, which are not the caller's.
    fn takes_descriptor(&self, value: &[u8]) -> bool {
        use MapType::*;
        match self.handle.map_type() {
            ProgArray | PerfEventArray | CgroupArray | ArrayOfMaps | HashOfMaps | Sockmap
            | Sockhash | Xskmap | ReuseportSockarray | SkStorage | InodeStorage | TaskStorage
            | CGrpStorage | StructOps => true,
            // A program may follow the interface or the queue size.
            Devmap | DevmapHash | Cpumap => value
                .get(4..8)
                .and_then(|bytes| bytes.try_into().ok())
                .is_some_and(|program| i32::from_ne_bytes(program) > 0),
            _ => false,
        }
    }

    pub fn add_if_absent(&self, key: &[u8], value: &[u8]) -> io::Result<()> {
        if self.get(key)?.is_some() {
            return Ok(());
        }
        match Entries::of(&self.handle)?.update(key, &self.padded(value)?, BPF_NOEXIST) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            added => added.map_err(|error| self.explain(error)),
        }
    }

    pub fn set_all<'a>(&self, rows: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> io::Result<()> {
        let (mut rows, mut keys, mut values) = (rows.peekable(), Vec::new(), Vec::new());
        while let Some((key, value)) = rows.next() {
            keys.extend(key);
            values.extend(&*self.padded(value)?);
            if keys.len() + values.len() < BATCH_BYTES && rows.peek().is_some() {
                continue;
            }
            match Entries::of(&self.handle)?.write_batch(&keys, &values) {
                Err(error) if error.raw_os_error() == Some(NOT_SUPPORTED) => {
                    let entries =
                        keys.chunks(self.key_size()).zip(values.chunks(self.cpus * self.stride));
                    { entries }.try_for_each(|(key, entry)| {
                        Entries::of(&self.handle)?.update(key, entry, BPF_ANY)
                    })
                }
                written => written,
            }
            .map_err(|error| self.explain(error))?;
            keys.clear();
            values.clear();
        }
        Ok(())
    }

    /// Returns whether there was such an entry. An array's is zeroed.
    pub fn delete(&self, key: &[u8]) -> io::Result<bool> {
        if self.is_array() {
            return self.set(key, &vec![0; self.value_size()]).map(|()| true);
        }
        Entries::of(&self.handle)?.delete(key)
    }

    /// Calls `visit` with each key and value, in memory that does not grow with the map.
    pub fn for_each(
        &self,
        mut visit: impl FnMut(&[u8], &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        use MapType::{CGrpStorage, InodeStorage, PerfEventArray, SkStorage, TaskStorage};
        let (kind, key_size, entry_size) =
            (self.handle.map_type(), self.key_size(), self.cpus * self.stride);
        if key_size == 0
            || matches!(kind, PerfEventArray | SkStorage | InodeStorage | TaskStorage | CGrpStorage)
        {
            let kind = map_type_name(kind.into());
            return Err(io::Error::other(format!(
                "the kernel does not list the entries of a {kind}"
            )));
        }
        // Unlike a walk by key, a batched read does not start over when an entry is deleted under it.
        let mut room = (BATCH_BYTES / (key_size + entry_size))
            .clamp(1, self.handle.max_entries().max(1) as usize);
        let (mut cursor, mut keys, mut values) = (Cursor::START, Vec::new(), Vec::new());
        loop {
            keys.resize(room * key_size, 0);
            values.resize(room * entry_size, 0);
            match Entries::of(&self.handle)?.read_batch(&mut cursor, &mut keys, &mut values) {
                Ok((count, is_last)) => {
                    for (key, entry) in
                        keys.chunks(key_size).zip(values.chunks(entry_size)).take(count)
                    {
                        visit(key, &self.unpadded(entry))?;
                    }
                    if is_last {
                        return Ok(());
                    }
                }
                // One bucket of a hash holds more than that.
                Err(error) if error.raw_os_error() == Some(libc::ENOSPC) => room *= 2,
                Err(error) if error.raw_os_error() == Some(NOT_SUPPORTED) => break,
                Err(error) => return Err(error),
            }
        }
        self.handle
            .keys()
            .try_for_each(|key| self.lookup(&key)?.map_or(Ok(()), |value| visit(&key, &value)))
    }

    fn padded<'a>(&self, value: &'a [u8]) -> io::Result<Cow<'a, [u8]>> {
        if value.len() == self.cpus * self.stride && self.stride == self.value_size() {
            return Ok(value.into());
        }
        let given = value.chunks(self.value_size().max(1));
        if !value.len().is_multiple_of(self.value_size())
            || (given.len() != 1 && given.len() != self.cpus)
        {
            return Err(io::Error::other(format!(
                "give one value, or one for each of the {} CPUs",
                self.cpus
            )));
        }
        let mut entry = vec![0; self.cpus * self.stride];
        for (place, value) in entry.chunks_mut(self.stride).zip(given.cycle()) {
            place[..value.len()].copy_from_slice(value);
        }
        Ok(entry.into())
    }

    fn unpadded<'a>(&self, entry: &'a [u8]) -> Cow<'a, [u8]> {
        if self.stride == self.value_size() {
            return entry.into();
        }
        entry.chunks(self.stride).flat_map(|value| &value[..self.value_size()]).copied().collect()
    }

    fn explain(&self, error: io::Error) -> io::Error {
        match error.raw_os_error() {
            Some(libc::E2BIG | libc::ENOSPC) => {
                let room = self.handle.max_entries();
                io::Error::other(format!(
                    "it is full, with room for {room} entries\n  raise max_entries"
                ))
            }
            _ => error,
        }
    }
}
