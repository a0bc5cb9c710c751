//! The map calls that libbpf-rs lacks, or whose errors it hides.
#![expect(unsafe_code, reason = "thin wrappers around libbpf")]

use std::{io, num::NonZeroUsize, os::fd::AsFd, ptr};

use libbpf_rs::{MapCore, MapHandle};
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};

use crate::sys::{check, raw};

/// How many whole entries the two buffers hold, which must be as many in each.
fn entries_in(map: &MapHandle, keys: &[u8], values: &[u8]) -> io::Result<u32> {
    let count = keys.len().checked_div(map.key_size() as usize).unwrap_or(1);
    if count == 0
        || keys.len() != count * map.key_size() as usize
        || values.len() != count * bytes_per_entry(map)?
    {
        return Err(io::Error::other("the entry is not of the map's size"));
    }
    Ok(count as u32)
}

/// Returns whether there is such an entry.
pub fn lookup(map: &MapHandle, key: &[u8], value: &mut [u8]) -> io::Result<bool> {
    entries_in(map, key, value)?;
    // SAFETY: both buffers hold at least one entry.
    match check(unsafe {
        libbpf_sys::bpf_map_lookup_elem(raw(map), key.as_ptr().cast(), value.as_mut_ptr().cast())
    }) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        found => found.map(|_| true),
    }
}

pub fn update(map: &MapHandle, key: &[u8], value: &[u8], flags: u32) -> io::Result<()> {
    entries_in(map, key, value)?;
    // SAFETY: both buffers hold at least one entry.
    check(unsafe {
        libbpf_sys::bpf_map_update_elem(
            raw(map),
            key.as_ptr().cast(),
            value.as_ptr().cast(),
            flags.into(),
        )
    })
    .map(drop)
}

pub fn write_batch(map: &MapHandle, keys: &[u8], values: &[u8]) -> io::Result<()> {
    let mut count = entries_in(map, keys, values)?;
    // SAFETY: both buffers hold `count` entries, and the options may be null.
    check(unsafe {
        libbpf_sys::bpf_map_update_batch(
            raw(map),
            keys.as_ptr().cast(),
            values.as_ptr().cast(),
            &mut count,
            ptr::null(),
        )
    })
    .map(drop)
}

/// Where a batched read of a map has got to.
pub struct Cursor(Option<Vec<u8>>);

impl Cursor {
    pub const START: Self = Self(None);
}

/// Reads the next entries into `keys` and `values`. Returns how many, and whether they were the last.
pub fn read_batch(
    map: &MapHandle,
    cursor: &mut Cursor,
    keys: &mut [u8],
    values: &mut [u8],
) -> io::Result<(usize, bool)> {
    let (mut count, mut next) =
        (entries_in(map, keys, values)?, vec![0_u8; map.key_size().max(8) as usize]);
    let from = cursor.0.as_mut().map_or(ptr::null_mut(), |from| from.as_mut_ptr());
    // SAFETY: both buffers have room for `count` entries, and each cursor for a key or a bucket.
    let result = check(unsafe {
        let (next, keys, values) =
            (next.as_mut_ptr().cast(), keys.as_mut_ptr().cast(), values.as_mut_ptr().cast());
        libbpf_sys::bpf_map_lookup_batch(
            raw(map),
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

/// The bytes that the kernel transfers for one entry's value, on all CPUs.
pub fn bytes_per_entry(map: &MapHandle) -> io::Result<usize> {
    let size = map.value_size() as usize;
    if !map.map_type().is_percpu() {
        return Ok(size);
    }
    Ok(size.next_multiple_of(8) * libbpf_rs::num_possible_cpus().map_err(io::Error::other)?)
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
