use std::{
    os::fd::{AsRawFd, BorrowedFd},
    path::{Path, PathBuf},
};

use bpfapp_object::Object;

use crate::{
    Digest, Fault, Image, Source,
    file::{self, Guard, MAX_OBJECT_BYTES},
};

/// An object file, read and parsed.
pub struct Bytecode {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    pub digest: Digest,
    pub object: Object,
    /// The image that it came from, with its digest.
    pub image: Option<Image>,
}

impl Bytecode {
    /// Reads the file at `path`, which `source` names.
    pub fn read(source: &Source, path: &Path, guard: Guard) -> Result<Self, Fault> {
        Self::read_from(path, source, path, guard)
    }

    /// Reads `file` in place of the one at `path`. Its writer may still have it open.
    pub fn read_open(source: &Source, path: &Path, file: BorrowedFd<'_>) -> Result<Self, Fault> {
        let open = format!("/proc/self/fd/{}", file.as_raw_fd());
        Self::read_from(open.as_ref(), source, path, file::unguarded)
    }

    fn read_from(
        from: &Path,
        Source { origin, .. }: &Source,
        path: &Path,
        guard: Guard,
    ) -> Result<Self, Fault> {
        let bytes = file::read(from, MAX_OBJECT_BYTES, guard).map_err(|error| {
            let remedy = match error.kind() {
                std::io::ErrorKind::NotFound => "\n  build or install it, or correct the path",
                _ => "",
            };
            origin
                .fault(format!("cannot read {}: {error}{remedy}", path.display()))
                .transient_if(file::is_transient(&error))
        })?;
        Self::parse(path.into(), bytes).map_err(|fault| origin.fault(fault))
    }

    pub fn parse(path: PathBuf, bytes: Vec<u8>) -> Result<Self, Fault> {
        let object = Object::parse(&bytes).map_err(|error| Fault::in_file(&path, error))?;
        Ok(Self { path, digest: Digest::of(&bytes), bytes, object, image: None })
    }

    pub fn file_name(&self) -> std::borrow::Cow<'_, str> {
        self.path.file_name().unwrap_or_default().to_string_lossy()
    }
}
