//! What this kernel was built or booted with.

use std::{fs, path::Path};

/// `kind` is `kprobe` or `uprobe`.
pub fn has_probes(kind: &str) -> bool {
    Path::new("/sys/bus/event_source/devices").join(kind).exists()
}

/// `None` if it does not say. Without it, the kernel attaches a program all the same and never runs it.
pub fn has_bpf_lsm() -> Option<bool> {
    let modules = fs::read_to_string("/sys/kernel/security/lsm").ok()?;
    Some(modules.trim().split(',').any(|module| module == "bpf"))
}
