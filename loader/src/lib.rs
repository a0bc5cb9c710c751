//! Loads eBPF objects, and chains of their programs, into the kernel and pins them.

mod error;
mod request;

pub use error::{Cause, Error, Subject};
pub use request::{ChainLoad, ChainMember, Hook, Load, LoadedChain, MapLoad, Patch, ProgramLoad};

pub fn load(_object: Vec<u8>, _request: &Load) -> Result<(), Error> {
    unimplemented!()
}

pub fn load_chain(_request: &ChainLoad) -> Result<LoadedChain, Error> {
    unimplemented!()
}

pub mod note {
    use std::{io, path::Path};

    pub fn write(_pin: &Path, _bytes: &[u8]) -> io::Result<()> {
        unimplemented!()
    }

    pub fn read(_pin: &Path) -> io::Result<Vec<u8>> {
        unimplemented!()
    }

    pub fn read_by_id(_id: u32) -> io::Result<Vec<u8>> {
        unimplemented!()
    }
}
