use std::{
    fs::File,
    os::fd::AsRawFd,
    path::{Path, PathBuf},
};

use bpfapp_object::Object;

use crate::{
    Digest, Fault, Origin,
    file::{self, Guard, MAX_OBJECT_BYTES},
};

/// An object file, read and parsed.
pub struct Bytecode {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    pub digest: Digest,
    pub object: Object,
}

impl Bytecode {
    /// Reads the object that a drop-in names at `origin`.
    pub fn read((origin, path): (Origin, PathBuf), guard: Guard) -> Result<Self, Fault> {
        Self::read_from(&path.clone(), (origin, path), guard)
    }

    /// Reads `file` in place of the object that a drop-in names. Its writer may still have it open.
    pub fn read_open(named: (Origin, PathBuf), file: &File) -> Result<Self, Fault> {
        Self::read_from(
            format!("/proc/self/fd/{}", file.as_raw_fd()).as_ref(),
            named,
            file::unguarded,
        )
    }

    fn read_from(
        source: &Path,
        (origin, path): (Origin, PathBuf),
        guard: Guard,
    ) -> Result<Self, Fault> {
        let bytes = file::read(source, MAX_OBJECT_BYTES, guard).map_err(|error| {
            let remedy = match error.kind() {
                std::io::ErrorKind::NotFound => "\n  build or install it, or correct the path",
                _ => "",
            };
            origin
                .fault(format!("cannot read {}: {error}{remedy}", path.display()))
                .passing_if(file::can_pass(&error))
        })?;
        Self::parse(path, bytes).map_err(|fault| origin.fault(fault))
    }

    pub fn parse(path: PathBuf, bytes: Vec<u8>) -> Result<Self, Fault> {
        let object = Object::parse(&bytes).map_err(|error| Fault::in_file(&path, error))?;
        Ok(Self { path, digest: Digest::of(&bytes), bytes, object })
    }

    pub fn file_name(&self) -> std::borrow::Cow<'_, str> {
        self.path.file_name().unwrap_or_default().to_string_lossy()
    }
}
