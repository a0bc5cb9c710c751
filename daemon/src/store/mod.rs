//! What outlives a reboot: objects and records by digest, and each application's last good record and the
//! one before it.

mod images;
mod refusals;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use bpfapp_api::{
    Application, Bound, Bytecode, Definition, Digest, Entries, Fault, Name, Paths, Reference,
    Source, Table,
};
pub use images::StoredImage;
pub use refusals::RefusedLink;
use serde::{Deserialize, Serialize};

use crate::{
    disk,
    format::{self, FORMAT},
    maps::Declared,
};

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

/// A record with all that it refers to.
pub struct Candidate {
    pub record: Record,
    pub bytecode: Arc<Bytecode>,
    /// The declared entries, unless they are in the store already.
    tables: BTreeMap<Digest, Table>,
}

impl Candidate {
    pub fn bind(
        definition: &Definition,
        source: &Source,
        bytecode: Arc<Bytecode>,
    ) -> Result<Self, Fault> {
        let Bound { application, tables } =
            Application::bind(definition, source, &bytecode, disk::exclude_writers)?;
        let application = Arc::new(application);
        let bytes = encode(&application).map_err(|error| {
            application.bytecode_origin.fault(format!("cannot record the application: {error}"))
        })?;
        Ok(Self { record: Record { digest: Digest::of(&bytes), application }, bytecode, tables })
    }
}

impl Record {
    /// Whether `apply --runtime` wrote one of its files, so that it must not outlive the boot.
    pub fn is_runtime(&self, paths: &Paths) -> bool {
        self.application.files.iter().any(|file| file.starts_with(paths.control(true)))
    }
}

fn encode(application: &Arc<Application>) -> io::Result<Vec<u8>> {
    Ok(serde_json::to_vec(&Stored { format: FORMAT, application: application.clone() })?)
}

pub struct Store {
    objects: PathBuf,
    records: PathBuf,
    good: PathBuf,
    previous: PathBuf,
    /// The last good versions of applications that are switched off, which only keep their images.
    idle: PathBuf,
    refused: PathBuf,
    images: PathBuf,
    registries: PathBuf,
}

impl Store {
    /// A later release's store is left alone, so that going back to that release loses nothing.
    pub fn open(paths: &Paths) -> Self {
        let mut directory = paths.store();
        let _ = fs::create_dir_all(&directory);
        if let Err(later) = format::claim(&directory) {
            directory = paths.runtime().join("store");
            tracing::warn!(
                "{later}: it is left as it is, and nothing is stored past the next boot"
            );
        }
        let [objects, records, good, previous, idle, refused, images, registries] = [
            "objects",
            "records",
            "good",
            "previous",
            "idle",
            "refused",
            "images",
            "registries.json",
        ]
        .map(|name| directory.join(name));
        Self { objects, records, good, previous, idle, refused, images, registries }
    }

    /// Keeps all that is needed to run the candidate again.
    pub fn put(&self, Candidate { record, bytecode, tables }: &Candidate) -> Result<(), Fault> {
        let tables = tables.iter().map(|(digest, table)| (digest, &table.0));
        let mut objects = [(&bytecode.digest, &bytecode.bytes)].into_iter().chain(tables);
        objects
            .try_for_each(|(digest, bytes)| disk::ensure(&self.object_path(*digest), bytes))
            .and_then(|()| encode(&record.application))
            .and_then(|bytes| disk::ensure(&self.record_path(record.digest), &bytes))
            .map_err(|error| self.unwritable(&error))
    }

    fn object_path(&self, digest: Digest) -> PathBuf {
        self.objects.join(digest.to_string())
    }

    pub fn record_path(&self, digest: Digest) -> PathBuf {
        self.records.join(digest.to_string())
    }

    pub fn has_object(&self, digest: Digest) -> bool {
        self.object_path(digest).exists()
    }

    pub fn bytecode(&self, digest: Digest) -> Result<Bytecode, Fault> {
        Bytecode::parse(self.object_path(digest), self.object(digest)?)
    }

    pub fn declared(&self, entries: &Entries) -> Result<Declared, Fault> {
        Ok(Declared { entries: entries.clone(), table: Table(self.object(entries.digest)?) })
    }

    pub fn candidate(&self, record: Record) -> Result<Candidate, Fault> {
        let mut bytecode = self.bytecode(record.application.bytecode)?;
        bytecode.path.set_file_name(&record.application.bytecode_name);
        Ok(Candidate { record, bytecode: bytecode.into(), tables: BTreeMap::new() })
    }

    pub fn object(&self, digest: Digest) -> Result<Vec<u8>, Fault> {
        let path = self.object_path(digest);
        read_checked(&path, digest).map_err(|error| {
            Fault::in_file(&path, format!("cannot read it from the store: {error}")).transient()
        })
    }

    /// The record that a symbolic link names.
    pub fn record_at(&self, link: &Path) -> io::Result<Record> {
        self.record(digest_at(link)?)
    }

    pub fn record(&self, digest: Digest) -> io::Result<Record> {
        let stored: Stored =
            serde_json::from_slice(&read_checked(&self.record_path(digest), digest)?)?;
        check_format(stored.format)?;
        Ok(Record { digest, application: stored.application })
    }

    pub fn last_good(&self, name: &Name) -> io::Result<Record> {
        self.record_at(&self.good.join(&**name))
    }

    /// The same, even if the application has been switched off since.
    pub fn last_run(&self, name: &Name) -> io::Result<Record> {
        self.last_good(name).or_else(|_| self.record_at(&self.idle.join(&**name)))
    }

    /// The last good version before the last change.
    pub fn previous(&self, name: &Name) -> io::Result<Record> {
        self.record_at(&self.previous.join(&**name))
    }

    pub fn set_last_good(&self, record: &Record) -> Result<(), Fault> {
        let name = &record.application.name;
        if fs::read_link(self.good.join(&**name))
            .is_ok_and(|present| present == link_target(record))
        {
            return Ok(());
        }
        let point = |directory: &Path, record| {
            disk::ensure_link(&directory.join(&**name), &link_target(record))
                .map_err(|error| self.unwritable(&error))
        };
        // A refreshed entries file must not put the last change of the drop-in out of reach.
        let holds_a_change = |last: &Record| {
            self.previous(name)
                .is_ok_and(|previous| !previous.application.is_declared_like(&last.application))
        };
        let last = self.last_good(name).ok().filter(|last| {
            let is_refresh = last.application.is_declared_like(&record.application);
            !(last.application.is_same_as(&record.application)
                || is_refresh && holds_a_change(last))
        });
        last.iter().try_for_each(|last| point(&self.previous, last))?;
        point(&self.good, record)?;
        self.remove_from([&self.idle, &self.refused], name)
    }

    /// The application no longer has a last good version to fall back on.
    pub fn set_aside(&self, name: &Name) -> Result<(), Fault> {
        let good = self.good.join(&**name);
        // A full disk must not keep it from being switched off.
        if let Ok(target) = fs::read_link(&good) {
            let _ = disk::ensure_link(&self.idle.join(&**name), &target);
        }
        disk::remove(&good).map(drop).map_err(|error| self.unwritable(&error))
    }

    pub fn forget(&self, name: &Name) -> Result<(), Fault> {
        self.remove_from([&self.refused].into_iter().chain(self.versions()), name)
    }

    fn remove_from<'a>(
        &self,
        directories: impl IntoIterator<Item = &'a PathBuf>,
        name: &Name,
    ) -> Result<(), Fault> {
        (directories.into_iter())
            .try_for_each(|directory| disk::remove(&directory.join(&**name)).map(drop))
            .map_err(|error| self.unwritable(&error))
    }

    /// The directories that have a link to a record for each application.
    fn versions(&self) -> [&PathBuf; 3] {
        [&self.previous, &self.idle, &self.good]
    }

    /// The applications that have left a version here.
    pub fn applications(&self) -> impl Iterator<Item = Name> {
        let names =
            self.versions().into_iter().flat_map(|directory| disk::names_in(directory)).flatten();
        BTreeSet::from_iter(names.filter_map(|name| name.parse().ok())).into_iter()
    }

    /// Removes what is neither `running`, nor a last good or previous version, nor one of the declared
    /// `images`. Nothing may be put meanwhile.
    pub fn collect(&self, running: Vec<Record>, mut images: Vec<Reference>) {
        let known: HashSet<_> = running.iter().map(link_target).collect();
        let mut wanted = running;
        let mut links = Vec::new();
        for directory in self.versions() {
            match fs::read_dir(directory) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return,
                listed => links.extend(listed.into_iter().flatten()),
            }
        }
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
        let pulled = wanted.iter().filter_map(|record| record.application.image.as_ref());
        images.extend(pulled.map(|image| image.reference.clone()));
        let Some(in_images) = self.collect_images(&images) else { return };
        let digests = wanted.iter().flat_map(|record| {
            let tables = record
                .application
                .maps
                .values()
                .filter_map(|map| Some(map.entries.as_ref()?.digest));
            tables.chain([record.digest, record.application.bytecode])
        });
        let digests: HashSet<std::ffi::OsString> =
            digests.chain(in_images).map(|digest| digest.to_string().into()).collect();
        for directory in [&self.objects, &self.records] {
            disk::sweep(directory, |name| digests.contains(name));
        }
    }

    pub fn sweep_drafts(&self) {
        disk::sweep_drafts(&self.good.with_file_name(""));
        let directories = self.versions().into_iter().chain([&self.refused]);
        directories.for_each(|directory| disk::sweep_drafts(directory));
    }

    fn unwritable(&self, error: &io::Error) -> Fault {
        let store = self.good.with_file_name("");
        Fault::in_file(&store, format!("cannot write the store: {error}")).transient()
    }
}

fn link_target(record: &Record) -> PathBuf {
    Path::new("../records").join(record.digest.to_string())
}

/// The digest that a symbolic link's target is named after.
fn digest_at(link: &Path) -> io::Result<Digest> {
    let target = fs::read_link(link)?;
    target.file_name().unwrap_or_default().to_string_lossy().parse().map_err(io::Error::other)
}

fn check_format(format: u32) -> io::Result<()> {
    if format > FORMAT { Err(io::Error::other("a later release wrote it")) } else { Ok(()) }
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
