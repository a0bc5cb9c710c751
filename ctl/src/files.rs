//! The files that commands are given.

use std::path::Path;

use anyhow::{Context, Result};
use bpfapp_api::{
    Bytecode,
    file::{self, MAX_OBJECT_BYTES, unguarded},
};

pub fn read_object(path: &Path) -> Result<Bytecode> {
    let bytes = file::read(path, MAX_OBJECT_BYTES, unguarded)
        .with_context(|| format!("cannot read {}", path.display()))?;
    Ok(Bytecode::parse(path.into(), bytes)?)
}

/// The absolute path, as TOML and D-Bus can hold it.
pub fn absolute_text(path: &Path) -> Result<String> {
    let path = std::path::absolute(path)?;
    let text = path.to_str().map(String::from);
    text.with_context(|| format!("{}: the path is not UTF-8\n  move the file", path.display()))
}
