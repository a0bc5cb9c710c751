//! Links to the code of processes.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::{Group, Input, Target, target::plus};
use crate::Fault;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Uprobe {
    pub code: UserCode,
    pub function: Option<String>,
    /// From the function's start, or else from the file's.
    pub offset: u64,
}

/// A file, and the processes in which it is probed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UserCode {
    /// A path, or the bare name of a library or command.
    pub target: PathBuf,
    pub pid: Option<u32>,
    pub group: Option<Group>,
}

impl UserCode {
    /// Also gives what the section says after its `FILE:`.
    fn read(input: Input<'_>) -> Result<(Self, Option<&str>), Fault> {
        let pid = input.fields.read("pid", |field| field.integer(1, i32::MAX.unsigned_abs()))?;
        let group = Group::read(input)?;
        let in_container = matches!(group, Some(Group::Container(_)));
        let target = input.fields.read("target", |field| match field.text()? {
            "" => Err(field.expected("a path, or the name of a library or command")),
            path if in_container && path.contains('/') && !path.starts_with('/') => {
                Err(field.expected("an absolute path in the container, or a bare name"))
            }
            path if path.contains('/') => Ok(field.node.origin.resolve(path)),
            name => Ok(name.into()),
        })?;
        let (file, rest) = input.section_target.and_then(|target| target.split_once(':')).unzip();
        let target =
            target.or(file.map(PathBuf::from)).ok_or_else(|| input.needs("target", "libc"))?;
        Ok((Self { target, pid, group }, rest))
    }

    pub(super) fn show(&self, f: &mut fmt::Formatter<'_>, place: impl fmt::Display) -> fmt::Result {
        write!(f, "{}:{place}", self.target.display())?;
        self.pid.map_or(Ok(()), |pid| write!(f, " in process {pid}"))?;
        self.group.as_ref().map_or(Ok(()), |group| write!(f, " in {group}"))
    }
}

pub(super) fn uprobe(input: Input<'_>) -> Result<Target, Fault> {
    let (code, in_section) = UserCode::read(input)?;
    let (function, offset) = input.location(in_section)?;
    if function.is_none() && offset.is_none() {
        return Err(input.needs("function", "malloc"));
    }
    Ok(Target::Uprobe(Uprobe { code, function, offset: offset.unwrap_or(0) }))
}

pub(super) fn uprobe_multi(input: Input<'_>) -> Result<Target, Fault> {
    let (code, in_section) = UserCode::read(input)?;
    Ok(Target::UprobeMulti { code, functions: input.patterns(in_section, "pthread_*")? })
}

pub(super) fn usdt(input: Input<'_>) -> Result<Target, Fault> {
    let (code, in_section) = UserCode::read(input)?;
    let is_probe = |probe: &&str| probe.split(':').filter(|part| !part.is_empty()).count() == 2;
    let declared = input.fields.read("probe", |field| {
        Some(field.text()?).filter(is_probe).ok_or_else(|| field.expected("PROVIDER:NAME"))
    })?;
    let probe = declared.or(in_section.filter(is_probe));
    Ok(Target::Usdt {
        code,
        probe: probe.ok_or_else(|| input.needs("probe", "PROVIDER:NAME"))?.into(),
    })
}

impl fmt::Display for Uprobe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let function = self.function.as_deref().unwrap_or_default();
        self.code.show(f, format_args!("{function}{}", plus(self.offset)))
    }
}
