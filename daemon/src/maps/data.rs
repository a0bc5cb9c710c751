use std::io;

use libbpf_rs::{MapCore, MapFlags, MapHandle};

/// The one value of a `.data` or `.bss` map.
pub struct DataSection(MapHandle);

impl DataSection {
    const KEY: [u8; 4] = [0; 4];

    pub fn open(id: u32) -> io::Result<Self> {
        MapHandle::from_map_id(id).map(Self).map_err(io::Error::other)
    }

    pub fn read(&self) -> io::Result<Vec<u8>> {
        let value = self.0.lookup(&Self::KEY, MapFlags::ANY).map_err(io::Error::other)?;
        value.ok_or(io::ErrorKind::NotFound.into())
    }

    pub fn replace(&self, contents: &[u8]) -> io::Result<()> {
        self.0.update(&Self::KEY, contents, MapFlags::ANY).map_err(io::Error::other)
    }

    /// Changes one variable of a section that is in use.
    pub fn write(&self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        bpf::write_in_place(&self.0, self.0.value_size() as usize, offset, bytes).or_else(|_| {
            // The kernel does not map a section that holds a lock or a timer.
            let mut contents = self.read()?;
            contents[offset..offset + bytes.len()].copy_from_slice(bytes);
            self.replace(&contents)
        })
    }
}
