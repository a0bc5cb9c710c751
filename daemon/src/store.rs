//! What outlives a reboot: objects and records by digest, and each application's last good record.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use bpfapp_api::{Application, Bytecode, Digest, Fault, Name, Paths};
use serde::{Deserialize, Serialize};

use crate::{disk, pins::entries};

const FORMAT: u32 = 1;

/// An application and the digest that names it.
#[derive(Clone, Debug)]
pub struct Record {
    pub digest: Digest,
    pub application: Arc<Application>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    application: Arc<Application>,
}

impl Record {
    pub fn new(application: Application) -> Result<Self, Fault> {
        let application = Arc::new(application);
        let bytes = encode(&application).map_err(|error| {
            application.bytecode_origin.fault(format!("cannot record the application: {error}"))
        })?;
        Ok(Self { digest: Digest::of(&bytes), application })
    }
}

fn encode(application: &Arc<Application>) -> io::Result<Vec<u8>> {
    Ok(serde_json::to_vec(&Stored { format: FORMAT, application: application.clone() })?)
}

pub struct Store {
    objects: PathBuf,
    records: PathBuf,
    good: PathBuf,
}

impl Store {
    pub fn new(paths: &Paths) -> Self {
        let [objects, records, good] =
            ["objects", "records", "good"].map(|d| paths.store().join(d));
        Self { objects, records, good }
    }

    /// Keeps all that is needed to run `record` again.
    pub fn put(&self, record: &Record, bytecode: &Bytecode) -> Result<(), Fault> {
        let put = |path: PathBuf, bytes: &[u8]| match fs::read(&path) {
            Ok(stored) if stored == bytes => Ok(()),
            _ => disk::write(&path, bytes),
        };
        put(self.objects.join(bytecode.digest.to_string()), &bytecode.bytes)
            .and_then(|()| encode(&record.application))
            .and_then(|bytes| put(self.record_path(record.digest), &bytes))
            .map_err(|error| self.unwritable(&error))
    }

    pub fn record_path(&self, digest: Digest) -> PathBuf {
        self.records.join(digest.to_string())
    }

    pub fn has_bytecode(&self, digest: Digest) -> bool {
        self.objects.join(digest.to_string()).exists()
    }

    pub fn bytecode(&self, digest: Digest) -> Result<Bytecode, Fault> {
        let path = self.objects.join(digest.to_string());
        let bytes = read_checked(&path, digest).map_err(|error| {
            Fault::in_file(&path, format!("cannot read the stored object: {error}")).passing()
        })?;
        Bytecode::parse(path, bytes)
    }

    /// The record that a symbolic link names.
    pub fn record_at(&self, link: &Path) -> io::Result<Record> {
        let target = fs::read_link(link)?;
        let name = target.file_name().unwrap_or_default().to_string_lossy();
        let digest = name.parse().map_err(io::Error::other)?;
        let stored: Stored =
            serde_json::from_slice(&read_checked(&self.record_path(digest), digest)?)?;
        if stored.format > FORMAT {
            return Err(io::Error::other("a later release wrote it"));
        }
        Ok(Record { digest, application: stored.application })
    }

    pub fn last_good(&self, name: &Name) -> io::Result<Record> {
        self.record_at(&self.good.join(&**name))
    }

    pub fn set_last_good(&self, record: &Record) -> Result<(), Fault> {
        let link = self.good.join(&*record.application.name);
        let target = link_target(record);
        if fs::read_link(&link).is_ok_and(|present| present == target) {
            return Ok(());
        }
        let written = disk::Draft::link(&link, &target).and_then(disk::Draft::commit);
        written.map_err(|error| self.unwritable(&error))
    }

    pub fn forget(&self, name: &Name) -> Result<(), Fault> {
        disk::remove(&self.good.join(&**name)).map(drop).map_err(|error| self.unwritable(&error))
    }

    /// The applications that have a last good version.
    pub fn applications(&self) -> impl Iterator<Item = Name> {
        entries(&self.good).into_iter().filter_map(|name| name.parse().ok())
    }

    /// Removes what is neither `running` nor a last good version. Nothing may be put meanwhile.
    pub fn collect(&self, running: Vec<Record>) {
        let known: HashSet<_> = running.iter().map(link_target).collect();
        let mut wanted = running;
        let links = match fs::read_dir(&self.good) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return,
            links => links.into_iter().flatten(),
        };
        for link in links {
            let Ok(link) = link.map(|link| link.path()) else {
                return;
            };
            if fs::read_link(&link).is_ok_and(|target| known.contains(&target)) {
                continue;
            }
            match self.record_at(&link) {
                Ok(record) => wanted.push(record),
                // What it refers to is unknown, so anything may still be needed.
                Err(_) => return,
            }
        }
        let digests = wanted.iter().flat_map(|record| [record.digest, record.application.bytecode]);
        let digests: HashSet<std::ffi::OsString> =
            digests.map(|digest| digest.to_string().into()).collect();
        for directory in [&self.objects, &self.records] {
            disk::sweep(directory, |name| digests.contains(name));
        }
    }

    pub fn sweep_drafts(&self) {
        disk::sweep_drafts(&self.good);
    }

    fn unwritable(&self, error: &io::Error) -> Fault {
        let store = self.good.with_file_name("");
        Fault::in_file(&store, format!("cannot write the store: {error}")).passing()
    }
}

fn link_target(record: &Record) -> PathBuf {
    Path::new("../records").join(record.digest.to_string())
}

fn read_checked(path: &Path, digest: Digest) -> io::Result<Vec<u8>> {
    let bytes = fs::read(path)?;
    if Digest::of(&bytes) != digest {
        // It is of no use, and in the way of a sound copy.
        let _ = fs::remove_file(path);
        return Err(io::Error::other("it does not match its digest"));
    }
    Ok(bytes)
}
