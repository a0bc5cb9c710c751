//! What `/proc` says of a process.

use std::{fs, path::PathBuf};

pub struct Mapping {
    pub path: PathBuf,
    /// Leads to the file even when `path` does not.
    pub handle: PathBuf,
    pub is_deleted: bool,
}

pub fn mappings(pid: u32) -> Vec<Mapping> {
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let mapping = |line: &str| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        let [start, end] = [start, end].map(|address| address.trim_start_matches('0'));
        let shown = &line[line.find('/')?..];
        let deleted = shown.strip_suffix(" (deleted)");
        Some(Mapping {
            path: deleted.unwrap_or(shown).into(),
            handle: format!("/proc/{pid}/map_files/{start}-{end}").into(),
            is_deleted: deleted.is_some(),
        })
    };
    let mut mappings: Vec<_> = String::from_utf8_lossy(&maps).lines().filter_map(mapping).collect();
    mappings.dedup_by(|a, b| a.path == b.path && a.is_deleted == b.is_deleted);
    mappings
}

pub fn start_time(pid: u32) -> Option<u64> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The command's name comes before, in brackets, and may hold anything.
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    fields.next().filter(|state| *state != "Z")?;
    fields.nth(18)?.parse().ok()
}
