//! Making maps, and reading and writing their entries.

use std::{
    io,
    num::NonZeroUsize,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
    ptr,
};

use libbpf_rs::{MapCore, MapHandle};
use libbpf_sys as c;
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};

use crate::{check, kernel_name, map_info, owned, raw, raw_or_zero};

#[derive(Clone, Copy, Default)]
pub struct MapDefinition<'a> {
    pub name: &'a str,
    pub map_type: u32,
    pub key_size: u32,
    pub value_size: u32,
    pub max_entries: u32,
    pub flags: u32,
    pub extra: u64,
    pub inner: Option<BorrowedFd<'a>>,
    /// The BTF, and the ids in it of the key and of the value.
    pub types: Option<(BorrowedFd<'a>, u32, u32)>,
}

pub fn create_map(map: &MapDefinition) -> io::Result<OwnedFd> {
    let options = c::bpf_map_create_opts {
        sz: size_of::<c::bpf_map_create_opts>(),
        map_flags: map.flags,
        map_extra: map.extra,
        inner_map_fd: raw_or_zero(map.inner),
        btf_fd: raw_or_zero(map.types.map(|types| types.0)),
        btf_key_type_id: map.types.map_or(0, |types| types.1),
        btf_value_type_id: map.types.map_or(0, |types| types.2),
        ..Default::default()
    };
    let name = kernel_name(map.name);
    // SAFETY: the name ends in a zero, the options point nowhere, and the descriptor is new.
    unsafe {
        owned(c::bpf_map_create(
            map.map_type,
            name.as_ptr().cast(),
            map.key_size,
            map.value_size,
            map.max_entries,
            &options,
        ))
    }
}

/// Where a batched read of a map has got to.
pub struct Cursor(Option<Vec<u8>>);

impl Cursor {
    pub const START: Self = Self(None);
}

/// A map with the sizes of its entries, to which each buffer is held before the kernel gets it.
pub struct Entries<'a> {
    map: BorrowedFd<'a>,
    key_size: usize,
    value_size: usize,
}

impl<'a> Entries<'a> {
    pub fn of(map: &'a MapHandle) -> io::Result<Self> {
        let (key_size, mut value_size) = (map.key_size() as usize, map.value_size() as usize);
        if map.map_type().is_percpu() {
            let processors = libbpf_rs::num_possible_cpus().map_err(io::Error::other)?;
            value_size = value_size.next_multiple_of(8) * processors;
        }
        Ok(Self { map: map.as_fd(), key_size, value_size })
    }

    /// Of a map that has four-byte keys and one value for each.
    fn of_array(map: BorrowedFd<'a>) -> io::Result<Self> {
        let info = map_info(raw(map))?;
        match info.type_ {
            c::BPF_MAP_TYPE_ARRAY | c::BPF_MAP_TYPE_PROG_ARRAY | c::BPF_MAP_TYPE_STRUCT_OPS => {
                Ok(Self { map, key_size: 4, value_size: info.value_size as usize })
            }
            _ => Err(io::Error::other("the map is not an array")),
        }
    }

    /// The bytes that the kernel transfers for one entry's value, on all CPUs.
    pub fn value_size(&self) -> usize {
        self.value_size
    }

    /// How many whole entries the two buffers hold, which must be as many in each.
    fn count(&self, keys: &[u8], values: &[u8]) -> io::Result<u32> {
        let count = keys.len().checked_div(self.key_size).unwrap_or(1);
        if count == 0
            || keys.len() != count * self.key_size
            || values.len() != count * self.value_size
        {
            return Err(io::Error::other("the entry is not of the map's size"));
        }
        Ok(count as u32)
    }

    /// Returns whether there is such an entry.
    pub fn lookup(&self, key: &[u8], value: &mut [u8]) -> io::Result<bool> {
        self.count(key, value)?;
        // SAFETY: both buffers hold at least one entry.
        match check(unsafe {
            c::bpf_map_lookup_elem(raw(self.map), key.as_ptr().cast(), value.as_mut_ptr().cast())
        }) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            found => found.map(|_| true),
        }
    }

    pub fn update(&self, key: &[u8], value: &[u8], flags: u32) -> io::Result<()> {
        self.count(key, value)?;
        // SAFETY: both buffers hold at least one entry.
        check(unsafe {
            c::bpf_map_update_elem(
                raw(self.map),
                key.as_ptr().cast(),
                value.as_ptr().cast(),
                flags.into(),
            )
        })
        .map(drop)
    }

    /// Returns whether there was such an entry.
    pub fn delete(&self, key: &[u8]) -> io::Result<bool> {
        if key.len() != self.key_size {
            return Err(io::Error::other("the key is not of the map's size"));
        }
        // SAFETY: the buffer holds one key.
        match check(unsafe { c::bpf_map_delete_elem(raw(self.map), key.as_ptr().cast()) }) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            deleted => deleted.map(|_| true),
        }
    }

    pub fn write_batch(&self, keys: &[u8], values: &[u8]) -> io::Result<()> {
        let mut count = self.count(keys, values)?;
        // SAFETY: both buffers hold `count` entries, and the options may be null.
        check(unsafe {
            c::bpf_map_update_batch(
                raw(self.map),
                keys.as_ptr().cast(),
                values.as_ptr().cast(),
                &mut count,
                ptr::null(),
            )
        })
        .map(drop)
    }

    /// Reads the next entries into `keys` and `values`. Returns how many, and whether they were the last.
    pub fn read_batch(
        &self,
        cursor: &mut Cursor,
        keys: &mut [u8],
        values: &mut [u8],
    ) -> io::Result<(usize, bool)> {
        let (mut count, mut next) = (self.count(keys, values)?, vec![0_u8; self.key_size.max(8)]);
        let from = cursor.0.as_mut().map_or(ptr::null_mut(), |from| from.as_mut_ptr());
        // SAFETY: both buffers have room for `count` entries, and each cursor for a key or a bucket.
        let result = check(unsafe {
            let (next, keys, values) =
                (next.as_mut_ptr().cast(), keys.as_mut_ptr().cast(), values.as_mut_ptr().cast());
            c::bpf_map_lookup_batch(
                raw(self.map),
                from.cast(),
                next,
                keys,
                values,
                &mut count,
                ptr::null(),
            )
        });
        match result {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => {
                cursor.0 = Some(next);
                Ok((count as usize, result.is_err()))
            }
        }
    }
}

pub fn read_array(map: BorrowedFd, index: u32) -> io::Result<Vec<u8>> {
    let entries = Entries::of_array(map)?;
    let mut value = vec![0; entries.value_size];
    let found = entries.lookup(&index.to_ne_bytes(), &mut value)?;
    found.then_some(value).ok_or(io::Error::from_raw_os_error(libc::ENOENT))
}

pub fn write_array(map: BorrowedFd, index: u32, value: &[u8]) -> io::Result<()> {
    Entries::of_array(map)?.update(&index.to_ne_bytes(), value, c::BPF_ANY)
}

pub fn set_program(array: BorrowedFd, slot: u32, program: BorrowedFd) -> io::Result<()> {
    write_array(array, slot, &program.as_raw_fd().to_ne_bytes())
}

pub fn freeze(map: BorrowedFd) -> io::Result<()> {
    // SAFETY: takes no pointer.
    check(unsafe { c::bpf_map_freeze(map.as_raw_fd()) }).map(drop)
}

/// The kernel takes `BPF_F_MMAPABLE` for a value that holds a lock or a timer, but will not map it.
pub fn can_mmap(map: BorrowedFd) -> bool {
    // SAFETY: the kernel picks the address, and the mapping is gone before anything uses it.
    unsafe {
        let mapped =
            mmap(None, NonZeroUsize::MIN, ProtFlags::PROT_READ, MapFlags::MAP_SHARED, map, 0);
        mapped.and_then(|address| munmap(address, 1)).is_ok()
    }
}

pub fn page_size() -> u32 {
    // SAFETY: takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u32 }
}

/// Writes part of the one value of a mappable array, while programs go on writing the rest.
pub fn write_in_place(map: &impl AsFd, size: usize, offset: usize, bytes: &[u8]) -> io::Result<()> {
    assert!(offset + bytes.len() <= size, "a variable lies inside its section");
    let length = NonZeroUsize::new(size).ok_or(io::ErrorKind::InvalidInput)?;
    // SAFETY: the mapping is new and `size` bytes long, and only raw pointers touch it.
    unsafe {
        let start = mmap(None, length, ProtFlags::PROT_WRITE, MapFlags::MAP_SHARED, map, 0)?;
        ptr::copy_nonoverlapping(
            bytes.as_ptr(),
            start.as_ptr().cast::<u8>().add(offset),
            bytes.len(),
        );
        Ok(munmap(start, size)?)
    }
}
