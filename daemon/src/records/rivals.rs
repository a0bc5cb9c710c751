//! Finding another process that reads a buffer.
//!
//! The kernel does not say who has mapped a map, nor what is in the slots of a perf buffer. So a
//! reader is a process that holds the map and has a mapping of the kind that reading it takes.

use std::{fs, path::Path};

use nix::unistd::{SysconfVar, sysconf};

use super::buffer::is_ring;
use crate::version::PinnedMap;

/// Names the processes that read `map`, if any does.
pub fn other_readers(map: &PinnedMap) -> Option<String> {
    let own = std::process::id();
    let mut rivals = Vec::new();
    for process in fs::read_dir("/proc").ok()?.flatten() {
        let pid = process.file_name().to_str().and_then(|name| name.parse::<u32>().ok());
        let (Some(pid), directory) = (pid.filter(|pid| *pid != own), process.path()) else {
            continue;
        };
        if has_mapping(&directory, map) && holds(&directory, map.id) && !is_ours(&directory) {
            let command = fs::read(directory.join("comm")).unwrap_or_default();
            let command = String::from_utf8_lossy(&command);
            rivals.push(format!("{} (pid {pid})", command.trim_end().escape_debug()));
        }
    }
    (!rivals.is_empty()).then(|| format!("it is being read by {}", rivals.join(", ")))
}

fn has_mapping(process: &Path, map: &PinnedMap) -> bool {
    let page = sysconf(SysconfVar::PAGE_SIZE).ok().flatten().unwrap_or(4096) as u64;
    let mappings = fs::read(process.join("maps")).unwrap_or_default();
    String::from_utf8_lossy(&mappings).lines().any(|line| match is_ring(map) {
        // A ring's records come after the page that holds the reader's position.
        true => line.ends_with("anon_inode:bpf-map") && offset(line) == Some(page),
        false => line.ends_with("anon_inode:[perf_event]"),
    })
}

fn offset(mapping: &str) -> Option<u64> {
    u64::from_str_radix(mapping.split(' ').nth(2)?, 16).ok()
}

/// Threads need not share their descriptors, so each is looked at.
fn holds(process: &Path, id: u32) -> bool {
    let wanted = format!("\nmap_id:\t{id}\n");
    let entries = |directory| fs::read_dir(directory).into_iter().flatten().flatten();
    entries(process.join("task")).map(|thread| thread.path()).any(|thread| {
        entries(thread.join("fd")).any(|descriptor| {
            let facts = || fs::read_to_string(thread.join("fdinfo").join(descriptor.file_name()));
            fs::read_link(descriptor.path()).is_ok_and(|to| to == Path::new("anon_inode:bpf-map"))
                && facts().is_ok_and(|facts| facts.contains(&wanted))
        })
    })
}

/// A worker has all of our mappings and descriptors between its fork and its exec.
fn is_ours(process: &Path) -> bool {
    let parent = format!("\nPPid:\t{}\n", std::process::id());
    let status = fs::read(process.join("status"));
    status.map_or(true, |status| String::from_utf8_lossy(&status).contains(&parent))
}
