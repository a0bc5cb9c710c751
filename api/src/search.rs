//! Which files make up an application.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::{OsStr, OsString},
    fs, io,
    path::{Path, PathBuf},
};

use crate::{Fault, Name, Paths};

const MAX_OVERRIDES: usize = 256;

/// An application's files, not yet read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Listing {
    /// The first `NAME.toml` found.
    pub main: Option<PathBuf>,
    /// The other `NAME.toml` files, which `main` hides.
    pub hidden: Vec<PathBuf>,
    /// `NAME.d/*.toml` in the order they apply, masked ones included.
    pub overrides: Vec<PathBuf>,
    /// The entries named `NAME.d`.
    pub override_directories: Vec<PathBuf>,
    /// The drop-in directories that are there and could not be searched, with the reason.
    pub unreadable: Vec<(PathBuf, Fault)>,
}

impl Listing {
    /// Costs the same however many other applications there are.
    pub fn find(paths: &Paths, name: &Name) -> Result<Self, Fault> {
        let mut listing = Self::default();
        let mut overrides = BTreeMap::new();
        for directory in paths.drop_ins() {
            let file = name.file_in(&directory);
            match has_entry(&file) {
                Ok(true) if listing.main.is_none() => listing.main = Some(file),
                Ok(true) => listing.hidden.push(file),
                Ok(false) => {}
                Err(error) => {
                    listing.unreadable.push((directory.clone(), unreadable(&directory, &error)));
                    continue;
                }
            }
            let directory = name.overrides_in(&directory);
            if has_entry(&directory).map_err(|error| unreadable(&directory, &error))? {
                add_overrides(&directory, &mut overrides)?;
                listing.override_directories.push(directory);
            }
        }
        listing.overrides = overrides.into_values().collect();
        Ok(listing)
    }

    /// One file outside the search path, with the overrides beside it.
    pub fn of_file(file: &Path) -> Result<(Name, Self), Fault> {
        let name = Name::of_file(file)?;
        let mut overrides = BTreeMap::new();
        add_overrides(&name.overrides_in(&file.with_file_name("")), &mut overrides)?;
        let overrides = overrides.into_values().collect();
        Ok((name, Self { main: Some(file.into()), overrides, ..Self::default() }))
    }

    /// Why `file`, which is not listed, may not count as deleted: its drop-in directory is missing
    /// or unreadable.
    pub fn doubt_about(&self, paths: &Paths, file: &Path) -> Option<Fault> {
        let directory =
            paths.drop_ins().into_iter().find(|directory| file.starts_with(directory))?;
        let unreadable_now = self.unreadable.iter().find(|(known, _)| *known == directory);
        let missing = || fs::metadata(&directory).err().map(|error| unreadable(&directory, &error));
        unreadable_now.map(|(_, fault)| fault.clone()).or_else(missing)
    }

    /// The main file and its overrides, masked or not.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.main.iter().chain(&self.overrides)
    }

    pub fn is_masked(&self) -> bool {
        self.main.as_deref().is_some_and(is_mask)
    }
}

pub(crate) fn is_mask(path: &Path) -> bool {
    path.is_symlink() && fs::canonicalize(path).is_ok_and(|target| target == Path::new("/dev/null"))
}

/// The names of all applications that have a file, and the faults of files and directories that
/// belong to none.
pub fn list_names(paths: &Paths) -> (BTreeSet<Name>, Vec<Fault>) {
    let (mut names, mut faults) = (BTreeSet::new(), Vec::new());
    for directory in paths.drop_ins() {
        match drop_ins_of(&directory) {
            Ok(files) => {
                for file in files {
                    match Name::of_file(&directory.join(file)) {
                        Ok(name) => drop(names.insert(name)),
                        Err(fault) => faults.push(fault),
                    }
                }
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => faults.push(unreadable(&directory, &error)),
        }
    }
    (names, faults)
}

/// The application that an entry of a drop-in directory belongs to, if it is `NAME.toml` or `NAME.d`.
pub fn application_of(entry: &OsStr) -> Option<Name> {
    let entry = entry.to_str()?;
    entry.strip_suffix(".toml").or_else(|| entry.strip_suffix(".d"))?.parse().ok()
}

fn has_entry(path: &Path) -> io::Result<bool> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        found => found.map(|_| true),
    }
}

fn add_overrides(directory: &Path, found: &mut BTreeMap<OsString, PathBuf>) -> Result<(), Fault> {
    let files = match drop_ins_of(directory) {
        Ok(files) => files,
        Err(error) if error.kind() == io::ErrorKind::NotFound && !directory.is_symlink() => {
            return Ok(());
        }
        Err(error) => return Err(unreadable(directory, &error)),
    };
    for file in files {
        found.entry(file).or_insert_with_key(|file| directory.join(file));
    }
    if found.len() > MAX_OVERRIDES {
        let message = format!("an application may have at most {MAX_OVERRIDES} overrides");
        return Err(Fault::in_file(directory, message));
    }
    Ok(())
}

/// Leaves out editors' swap, lock and backup files.
pub fn is_drop_in(file: &std::ffi::OsStr) -> bool {
    let bytes = file.as_encoded_bytes();
    bytes.ends_with(b".toml") && !matches!(bytes[0], b'.' | b'#')
}

fn drop_ins_of(directory: &Path) -> io::Result<Vec<OsString>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory)? {
        let file = entry?.file_name();
        if is_drop_in(&file) {
            files.push(file);
        }
    }
    Ok(files)
}

fn unreadable(directory: &Path, error: &io::Error) -> Fault {
    let remedy = "restore it; an empty directory removes what it declared";
    Fault::in_file(directory, format!("cannot read the directory: {error}\n  {remedy}")).transient()
}
