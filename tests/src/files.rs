//! Changing files the way tools do. Missing parent directories are made.

use std::{fs, os::unix, path::Path};

/// Replaces a file in one step, by rename.
pub fn put(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
    replace(path.as_ref(), |new| fs::write(new, contents).unwrap());
}

pub fn copy(from: impl AsRef<Path>, to: impl AsRef<Path>) {
    replace(to.as_ref(), |new| {
        fs::copy(from, new).unwrap();
    });
}

/// Makes `path` a symlink to `target` in one step, whatever file it was.
pub fn symlink(target: impl AsRef<Path>, path: impl AsRef<Path>) {
    replace(path.as_ref(), |new| unix::fs::symlink(target, new).unwrap());
}

/// Every file and symlink under a directory, relative to it and sorted. A missing one has none.
pub fn list(directory: impl AsRef<Path>) -> Vec<String> {
    let mut found = Vec::new();
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            found.extend(list(entry.path()).iter().map(|file| format!("{name}/{file}")));
        } else {
            found.push(name);
        }
    }
    found.sort();
    found
}

fn replace(path: &Path, create: impl FnOnce(&Path)) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let new = path.with_file_name(".new");
    create(&new);
    fs::rename(new, path).unwrap();
}
