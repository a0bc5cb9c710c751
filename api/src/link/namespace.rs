//! Links to a network namespace as a whole.

use std::fmt;

use bpfapp_object::Kind;
use serde::{Deserialize, Serialize};

use super::{Input, Netns, Target};
use crate::Fault;

pub(crate) const FAMILIES: [(&str, u32); 2] = [("ipv4", 2), ("ipv6", 10)];
pub(crate) const HOOKS: [(&str, u32); 5] =
    [("prerouting", 0), ("input", 1), ("forward", 2), ("output", 3), ("postrouting", 4)];
/// The kernel keeps the two ends for itself, and a link may take a place a little after its own.
const FURTHEST_PRIORITY: i32 = i32::MAX - 100;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NamespaceHook {
    SkLookup,
    FlowDissector,
    Netfilter(Netfilter),
}

/// In the kernel's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Netfilter {
    pub family: u32,
    pub hook: u32,
    pub priority: i32,
}

pub(super) fn sockets(input: Input<'_>) -> Result<Target, Fault> {
    let hook = match input.kind {
        Kind::SkLookup => NamespaceHook::SkLookup,
        _ => NamespaceHook::FlowDissector,
    };
    Ok(Target::Namespace { netns: Netns::read(input.origin, input.fields)?, hook })
}

pub(super) fn netfilter(input: Input<'_>) -> Result<Target, Fault> {
    let required = |key, choices: &[(&str, u32)], example| {
        let chosen = input.fields.read(key, |field| field.choice(choices))?;
        chosen.ok_or_else(|| input.needs(key, example))
    };
    let priority = input
        .fields
        .read("priority", |field| field.integer(-FURTHEST_PRIORITY, FURTHEST_PRIORITY))?;
    let hook = NamespaceHook::Netfilter(Netfilter {
        family: required("family", &FAMILIES, "ipv4")?,
        hook: required("hook", &HOOKS, "input")?,
        priority: priority.unwrap_or(0),
    });
    Ok(Target::Namespace { netns: Netns::read(input.origin, input.fields)?, hook })
}

impl fmt::Display for NamespaceHook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |names: &[(&'static str, u32)], number| {
            names.iter().find(|(_, known)| *known == number).map_or("?", |(name, _)| name)
        };
        match *self {
            Self::SkLookup => f.write_str("sk_lookup"),
            Self::FlowDissector => f.write_str("flow_dissector"),
            Self::Netfilter(Netfilter { family, hook, .. }) => {
                write!(f, "{}/{}", name(&FAMILIES, family), name(&HOOKS, hook))
            }
        }
    }
}
