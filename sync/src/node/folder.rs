//! One application's files in `kubernetes.d`: `NAME.toml`, and all else in `NAME.files/`.
//!
//! The folder is made before the drop-in and removed after the daemon has let go, so a crash leaves
//! nothing that the next start does not find.

use std::{
    collections::BTreeSet,
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use bpfapp_api::status::{State, Status};
use tempfile::NamedTempFile;

use super::record::Record;
use crate::{
    names::Key,
    template::{Files, HEADER, Label, Template, folder_name},
};

const RECORD: &str = "record.json";

#[derive(Clone)]
pub struct Folder {
    application: Key,
    directory: PathBuf,
    path: PathBuf,
    drop_in: PathBuf,
}

fn unless_absent<T>(result: io::Result<T>, verb: &str, path: &Path) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some).with_context(|| format!("cannot {verb} {}", path.display())),
    }
}

fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    unless_absent(fs::read(path), "read", path)
}

/// Another's file counts as none.
fn read_own(drop_in: &Path) -> Result<Option<String>> {
    let own = read(drop_in)?.filter(|bytes| bytes.starts_with(HEADER.as_bytes()));
    Ok(own.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}

/// One that is damaged counts as none.
fn read_record(folder: &Path) -> Result<Option<Record>> {
    Ok(read(&folder.join(RECORD))?.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
}

fn template_file(id: &str) -> String {
    format!("{id}.json")
}

/// Keeps the wait for the disk from other applications.
async fn off_thread(work: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
    tokio::task::spawn_blocking(work).await?
}

impl Folder {
    pub fn new(directory: &Path, application: &Key) -> Self {
        let drop_in = application.in_daemon().file_in(directory);
        Self {
            application: application.clone(),
            directory: directory.into(),
            path: directory.join(folder_name(application)),
            drop_in,
        }
    }

    /// Those of all applications that have been placed. A drop-in stands in for one that cannot be
    /// read, and that application's passes report why.
    pub fn records(directory: &Path) -> Result<Vec<Record>> {
        let entries = unless_absent(fs::read_dir(directory), "list", directory)?;
        let mut records = Vec::new();
        for path in entries.into_iter().flatten().flatten().map(|entry| entry.path()) {
            if path.extension() == Some("files".as_ref()) && path.is_dir() {
                records.extend(read_record(&path).ok().flatten());
            } else if path.extension() == Some("toml".as_ref())
                && !matches!(read_record(&path.with_extension("files")), Ok(Some(_)))
                && let Ok(Some(text)) = read_own(&path)
                && let Some(label) = Label::in_drop_in(&text)
            {
                records.push(Record::new(label.application, String::new()));
            }
        }
        Ok(records)
    }

    /// A drop-in of ours stands in for one that is damaged or missing.
    pub fn record(&self) -> Result<Option<Record>> {
        if let Some(record) = read_record(&self.path)? {
            return Ok(Some(record));
        }
        Ok(read_own(&self.drop_in)?.map(|_| Record::new(self.application.clone(), String::new())))
    }

    /// Which version runs, by the status that the daemon gave after reading the drop-in.
    pub fn running(&self, status: Option<&Status>) -> Option<Label> {
        let status = status?;
        Label::parse(&status.description).or_else(|| {
            // An administrator's override has replaced the description.
            status
                .files
                .first()
                .filter(|it| status.state == State::Ready && self.is_drop_in(it))?;
            Label::in_drop_in(&read_own(&self.drop_in).ok()??)
        })
    }

    pub fn runs(&self, status: Option<&Status>, id: &str) -> bool {
        self.running(status).is_some_and(|running| running.id == id)
    }

    pub fn running_template(&self, status: Option<&Status>) -> Option<Template> {
        self.template(&self.running(status)?.id)
    }

    fn template(&self, id: &str) -> Option<Template> {
        serde_json::from_slice(&fs::read(self.path.join(template_file(id))).ok()?).ok()
    }

    /// Whether `file`, as the daemon names it, is this drop-in.
    pub fn is_drop_in(&self, file: &str) -> bool {
        self.drop_in.iter().rev().zip(Path::new(file).iter().rev()).take(2).all(|(a, b)| a == b)
    }

    /// An administrator's drop-in of the same name, if the daemon goes by one. Overrides are none.
    pub fn other_drop_in<'a>(&self, status: &'a Status) -> Option<&'a String> {
        let overrides = self.application.in_daemon().overrides_in(Path::new(""));
        let is_override =
            |file| Path::new(file).parent().is_some_and(|it| it.ends_with(&overrides));
        status.files.first().filter(|file| !self.is_drop_in(file) && !is_override(*file))
    }

    /// Fails if someone else has written one of the same name.
    pub fn drop_in(&self) -> Result<Option<String>> {
        let text = read(&self.drop_in)?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        if text.as_ref().is_some_and(|text| !text.starts_with(HEADER)) {
            bail!("{} was not written by bpfapp-sync\n  move it away", self.drop_in.display());
        }
        Ok(text)
    }

    pub async fn put_record(&self, record: &Record) -> Result<()> {
        self.put_files(Files::from([(RECORD.into(), serde_json::to_vec(record)?)])).await
    }

    pub async fn put_template(&self, template: &Template, mut files: Files) -> Result<()> {
        files.insert(template_file(&template.id()), template.to_bytes());
        self.put_files(files).await
    }

    async fn put_files(&self, mut files: Files) -> Result<()> {
        files.retain(|name, bytes| fs::read(self.path.join(name)).ok().as_ref() != Some(bytes));
        let files = files.into_iter().map(|(name, bytes)| (self.path.join(name), bytes));
        self.put(files.collect(), &self.path).await
    }

    pub async fn put_drop_in(&self, text: &str) -> Result<()> {
        self.put(vec![(self.drop_in.clone(), text.into())], &self.directory).await
    }

    /// Each file is whole or absent after a power cut, and only root can read it.
    async fn put(&self, files: Vec<(PathBuf, Vec<u8>)>, parent: &Path) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let (this, parent) = (self.clone(), parent.to_owned());
        off_thread(move || {
            let write = || {
                fs::create_dir_all(&this.directory)?;
                DirBuilder::new().recursive(true).mode(0o700).create(&this.path)?;
                for (path, bytes) in files {
                    let mut draft = NamedTempFile::new_in(&this.path)?;
                    draft.write_all(&bytes)?;
                    draft.as_file().sync_data()?;
                    draft.persist(path)?;
                }
                File::open(&parent)?.sync_all()
            };
            // Without the draft's random name, the same trouble gives the same report.
            write()
                .map_err(|error| io::Error::from(error.kind()))
                .with_context(|| format!("cannot write in {}", parent.display()))
        })
        .await
    }

    /// Removes all but the record and what these templates need.
    pub fn sweep<'a>(&self, templates: impl Iterator<Item = &'a str>) {
        let mut needed = BTreeSet::from([RECORD.to_owned()]);
        for id in templates {
            needed.extend(
                self.template(id).into_iter().flat_map(|it| it.files).chain([template_file(id)]),
            );
        }
        for entry in fs::read_dir(&self.path).into_iter().flatten().flatten() {
            if !needed.contains(&*entry.file_name().to_string_lossy()) {
                // What resists waits for next time.
                let _ = fs::remove_file(entry.path());
            }
        }
    }

    /// Leaves another's file where it is.
    pub async fn remove_drop_in(&self) -> Result<()> {
        if read_own(&self.drop_in)?.is_none() {
            return Ok(());
        }
        let Self { directory, drop_in, .. } = self.clone();
        off_thread(move || {
            let removed =
                fs::remove_file(&drop_in).and_then(|()| File::open(directory)?.sync_all());
            unless_absent(removed, "remove", &drop_in).map(drop)
        })
        .await
    }

    pub fn remove(&self) -> Result<()> {
        // The record goes last.
        self.sweep([].into_iter());
        unless_absent(fs::remove_dir_all(&self.path), "remove", &self.path).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_override_is_no_administrators_drop_in() {
        let folder = Folder::new("/etc/bpfapp/kubernetes.d".as_ref(), &Key::new(None, "x.y"));
        for (files, is_other) in [
            (&[][..], false),
            (&["apps.d/k8s_x.y.d/a.toml"], false),
            (&["kubernetes.d/k8s_x.y.d/k8s_x.y.toml"], false),
            (&["kubernetes.d/k8s_x.y.toml", "apps.d/k8s_x.y.d/a.toml"], false),
            (&["control.d/k8s_x.y.toml", "apps.d/k8s_x.y.d/a.toml"], true),
        ] {
            let files = files.iter().map(|file| format!("/etc/bpfapp/{file}")).collect();
            let status = Status { files, ..Status::default() };
            assert_eq!(folder.other_drop_in(&status).is_some(), is_other, "{:?}", status.files);
        }
    }
}
