//! A blob kept in bpffs, which has no regular files: a frozen array map with one entry.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use bpf::MapDefinition;

use crate::Cause;

pub const NAME: &str = "bpfapp_note";

pub fn read(pin: &Path) -> io::Result<Vec<u8>> {
    contents(bpf::open_pin(pin)?)
}

pub fn read_by_id(id: u32) -> io::Result<Vec<u8>> {
    contents(bpf::map_by_id(id)?)
}

pub fn create(bytes: &[u8]) -> io::Result<OwnedFd> {
    // One byte more, since a value cannot be empty.
    let value = [bytes, &[0]].concat();
    let map = bpf::create_map(&MapDefinition {
        name: NAME,
        map_type: libbpf_sys::BPF_MAP_TYPE_ARRAY,
        key_size: 4,
        value_size: value.len().try_into().map_err(io::Error::other)?,
        max_entries: 1,
        flags: libbpf_sys::BPF_F_RDONLY_PROG,
        ..MapDefinition::default()
    })?;
    bpf::write_array(map.as_fd(), 0, &value)?;
    bpf::freeze(map.as_fd())?;
    Ok(map)
}

/// libbpf asks once whether the kernel takes names. If it meets a shortage just then, it leaves them
/// out for the rest of the process, and no note could be told for one. That process has to end.
pub fn check_names() -> io::Result<()> {
    static CHECKED: AtomicBool = AtomicBool::new(false);
    if CHECKED.load(Ordering::Relaxed) {
        return Ok(());
    }
    match create(&[]).and_then(contents) {
        Ok(_) => CHECKED.store(true, Ordering::Relaxed),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            return Err(io::Error::from_raw_os_error(libc::ENOMEM));
        }
        Err(error) if Cause::of(&error) == Cause::Transient => return Err(error),
        // A refusal is for the load to meet and explain.
        Err(_) => {}
    }
    Ok(())
}

pub(crate) fn contents(map: OwnedFd) -> io::Result<Vec<u8>> {
    let name = bpf::map_info(map.as_raw_fd())?.name;
    let name = name.iter().map(|&c| c as u8).take_while(|&c| c != 0);
    if !name.eq(NAME.bytes()) {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "not a note"));
    }
    let mut value = bpf::read_array(map.as_fd(), 0)?;
    value.pop();
    Ok(value)
}
