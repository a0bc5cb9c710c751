//! Links to a cgroup, which a drop-in names by its path, its unit, its container or its pod.

use std::{
    fmt,
    path::{Component, PathBuf},
};

use bpfapp_object::Kind;
use serde::{Deserialize, Serialize};

use super::{Input, Target};
use crate::{Fault, tree::Field};

const UNITS_WITH_CGROUP: [&str; 6] = ["service", "slice", "scope", "socket", "mount", "swap"];
const OTHER_UNITS: [&str; 5] = ["target", "timer", "path", "device", "automount"];

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Group {
    /// A systemd unit's full name.
    Unit(String),
    /// From the root of the cgroup tree, or through the place where that is mounted.
    Cgroup(PathBuf),
    /// A container's id.
    Container(String),
    /// A Kubernetes pod's UID.
    Pod(String),
}

impl Group {
    pub(super) fn read(input: Input<'_>) -> Result<Option<Self>, Fault> {
        let keys = ["pid", "unit", "cgroup", "container", "pod"];
        let mut given = keys.into_iter().filter(|key| input.fields.get(key).is_some());
        if let (Some(one), Some(other)) = (given.next(), given.next()) {
            let message =
                format!("a link takes `{one}` or `{other}`, not both\n  make it two links");
            return Err(input.origin.fault(message));
        }
        let fields = input.fields;
        let named = [
            fields.read("unit", unit)?,
            fields.read("cgroup", path)?,
            fields.read("container", container)?,
            fields.read("pod", pod)?.map(Self::Pod),
        ];
        Ok(named.into_iter().flatten().next())
    }
}

fn is_made_of(text: &str, punctuation: &str) -> bool {
    (1..=255).contains(&text.len())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

fn unit(field: Field<'_, '_>) -> Result<Group, Fault> {
    let name = field.text()?;
    let (stem, kind) = match name.rsplit_once('.') {
        Some((_, kind)) if OTHER_UNITS.contains(&kind) => {
            return Err(field.expected("a unit with processes: a service, slice, scope or socket"));
        }
        Some((stem, kind)) if UNITS_WITH_CGROUP.contains(&kind) => (stem, kind),
        _ => (name, "service"),
    };
    if !is_made_of(stem, ":-_.\\@") {
        return Err(field.expected("a unit's name, such as \"nginx.service\""));
    }
    if stem.ends_with('@') {
        return Err(field.expected("an instance of the template, or the slice of its instances"));
    }
    Ok(Group::Unit(format!("{stem}.{kind}")))
}

fn path(field: Field<'_, '_>) -> Result<Group, Fault> {
    let path = PathBuf::from(field.text()?);
    if !path.has_root() || path.components().any(|part| part == Component::ParentDir) {
        return Err(field.expected("an absolute path with no `..`, such as \"/system.slice\""));
    }
    Ok(Group::Cgroup(path.components().collect()))
}

fn container(field: Field<'_, '_>) -> Result<Group, Fault> {
    // Kubernetes writes an id after its runtime's name.
    let id = field.text()?.rsplit("://").next().filter(|id| is_made_of(id, "-_."));
    Ok(Group::Container(id.ok_or_else(|| field.expected("a container's id"))?.into()))
}

pub(super) fn pod(field: Field<'_, '_>) -> Result<String, Fault> {
    let uid = Some(field.text()?).filter(|uid| is_made_of(uid, "-"));
    Ok(uid.ok_or_else(|| field.expected("a pod's UID"))?.into())
}

pub(super) fn cgroup(input: Input<'_>) -> Result<Target, Fault> {
    let group = Group::read(input)?.ok_or_else(|| {
        let message =
            "this link needs `unit`, `cgroup`, `container` or `pod`\n  add: unit = \"nginx.service\"";
        input.origin.fault(message)
    })?;
    let hook = match input.kind {
        Kind::CgroupSkb => input.side("direction", ["ingress", "egress"])?,
        Kind::SockOps => "sockops",
        _ => input.section_target.unwrap_or_default(),
    };
    let hook = if hook == "sock" { "sock_create" } else { hook };
    Ok(Target::Cgroup { group, hook: hook.into() })
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unit(name) => f.write_str(name),
            Self::Cgroup(path) => write!(f, "cgroup {}", path.display()),
            Self::Container(id) => write!(f, "container {id}"),
            Self::Pod(uid) => write!(f, "pod {uid}"),
        }
    }
}
