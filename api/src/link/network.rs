//! Links to interfaces, and to maps of sockets.

use std::{fmt, io};

use bpfapp_object::Kind;
use serde::{Deserialize, Serialize};

use super::{Input, Netns, Target};
use crate::{Fault, Interfaces};

pub const DEFAULT_PRIORITY: i32 = 1000;

pub(crate) const XDP_VERDICTS: &[(&str, i32)] =
    &[("aborted", 0), ("drop", 1), ("pass", 2), ("tx", 3), ("redirect", 4)];
const XDP_PROCEEDS: &[i32] = &[2];

pub(crate) const TC_VERDICTS: &[(&str, i32)] = &[
    ("unspec", -1),
    ("ok", 0),
    ("reclassify", 1),
    ("shot", 2),
    ("pipe", 3),
    ("stolen", 4),
    ("queued", 5),
    ("repeat", 6),
    ("redirect", 7),
    ("trap", 8),
];
const TC_PROCEEDS: &[i32] = &[-1, 0, 3];

pub(crate) const DIRECTIONS: &[(&str, NetworkHook)] =
    &[("ingress", NetworkHook::Ingress), ("egress", NetworkHook::Egress)];
pub(crate) const MODES: &[(&str, XdpMode)] =
    &[("native", XdpMode::Native), ("generic", XdpMode::Generic)];
pub(crate) const SK_SKB_HOOKS: [&str; 3] = ["verdict", "stream_parser", "stream_verdict"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NetworkLink {
    pub hook: NetworkHook,
    pub interfaces: Interfaces,
    /// None for the daemon's own.
    pub netns: Option<Netns>,
    pub priority: i32,
    /// Sorted verdicts.
    pub proceed_on: Vec<i32>,
    pub mode: Option<XdpMode>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NetworkHook {
    Xdp,
    Ingress,
    Egress,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum XdpMode {
    Native,
    Generic,
}

pub(super) fn xdp(input: Input<'_>) -> Result<Target, Fault> {
    network(input, NetworkHook::Xdp, XDP_VERDICTS, XDP_PROCEEDS)
}

pub(super) fn tc(input: Input<'_>) -> Result<Target, Fault> {
    let in_section = DIRECTIONS.iter().find(|(name, _)| input.section_target == Some(name));
    let hook = (input.fields.read("direction", |field| field.choice(DIRECTIONS))?)
        .or(in_section.map(|(_, hook)| *hook))
        .ok_or_else(|| input.needs("direction", "ingress"))?;
    network(input, hook, TC_VERDICTS, TC_PROCEEDS)
}

fn network(
    Input { origin, fields, .. }: Input<'_>,
    hook: NetworkHook,
    verdicts: &[(&str, i32)],
    default_proceed_on: &[i32],
) -> Result<Target, Fault> {
    let mut proceed_on = fields
        .read("proceed_on", |field| field.each(|verdict| verdict.choice(verdicts)))?
        .unwrap_or_else(|| default_proceed_on.into());
    proceed_on.sort_unstable();
    proceed_on.dedup();
    let netns = Netns::read(origin, fields)?;
    let priority = fields.read("priority", |field| field.integer(i32::MIN, i32::MAX))?;
    Ok(Target::Network(NetworkLink {
        hook,
        interfaces: Interfaces::read(origin, fields)?,
        netns,
        priority: priority.unwrap_or(DEFAULT_PRIORITY),
        proceed_on,
        mode: fields.read("mode", |field| field.choice(MODES))?,
    }))
}

pub(super) fn netkit(input: Input<'_>) -> Result<Target, Fault> {
    input.fields.get("interface").ok_or_else(|| input.needs("interface", "nk0"))?;
    let interfaces = Interfaces::read(input.origin, input.fields)?;
    let link = NetworkLink::selecting(interfaces, Netns::read(input.origin, input.fields)?);
    Ok(Target::Netkit { link, peer: input.section_target == Some("peer") })
}

pub(super) fn sockmap(input: Input<'_>) -> Result<Target, Fault> {
    let map = input.map(|kind| matches!(kind, "sockmap" | "sockhash"))?;
    let hook = match input.kind {
        Kind::SkMsg => "msg",
        _ => input.side("hook", SK_SKB_HOOKS)?,
    };
    Ok(Target::Sockmap { map, hook: hook.into() })
}

impl NetworkLink {
    /// How the status names `interface` in this link's namespace.
    pub fn label(&self, interface: impl fmt::Display) -> String {
        label(self.netns.as_ref(), interface)
    }

    /// The names of the verdicts in `proceed_on`.
    pub fn proceeds(&self) -> Vec<&'static str> {
        let verdicts = if self.hook == NetworkHook::Xdp { XDP_VERDICTS } else { TC_VERDICTS };
        let listed = verdicts.iter().filter(|(_, verdict)| self.proceed_on.contains(verdict));
        listed.map(|(name, _)| *name).collect()
    }

    /// One link for each namespace that it means now.
    pub fn in_each_namespace(&self) -> io::Result<Vec<Self>> {
        if self.netns != Some(Netns::every()) {
            return Ok(vec![self.clone()]);
        }
        let each = Netns::named()?.into_iter();
        Ok(each.map(|netns| Self { netns: Some(netns), ..self.clone() }).collect())
    }

    pub(super) fn selecting(interfaces: Interfaces, netns: Option<Netns>) -> Self {
        let (hook, priority) = (NetworkHook::Ingress, DEFAULT_PRIORITY);
        Self { hook, interfaces, netns, priority, proceed_on: Vec::new(), mode: None }
    }
}

pub(super) fn label(netns: Option<&Netns>, inside: impl fmt::Display) -> String {
    netns.map_or_else(|| inside.to_string(), |netns| format!("{netns}:{inside}"))
}

impl fmt::Display for NetworkHook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Xdp => "xdp",
            Self::Ingress => "ingress",
            Self::Egress => "egress",
        })
    }
}

impl fmt::Display for XdpMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Native => "native",
            Self::Generic => "generic",
        })
    }
}
