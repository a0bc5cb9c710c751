//! What a link is for, once it has been read.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Group, NamespaceHook, Netns, NetworkLink, PerfEvent, Uprobe, UserCode, network};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Network(NetworkLink),
    Tracepoint {
        category: String,
        name: String,
    },
    Kprobe {
        function: String,
        offset: u64,
    },
    Uprobe(Uprobe),
    /// What a program is loaded for: a function, a BTF tracepoint or an LSM hook.
    Trampoline {
        function: String,
    },
    Cgroup {
        group: Group,
        /// As a section names it: `egress`, `connect4`.
        hook: String,
    },
    RawTracepoint {
        name: String,
    },
    Syscall {
        name: String,
    },
    /// `functions` are names or globs.
    KprobeMulti {
        functions: Vec<String>,
    },
    UprobeMulti {
        code: UserCode,
        functions: Vec<String>,
    },
    Usdt {
        code: UserCode,
        /// `provider:name`
        probe: String,
    },
    PerfEvent(PerfEvent),
    Iterator {
        name: String,
        /// The map whose entries it walks.
        map: Option<String>,
    },
    /// The table's type, and its name if it has one: `tcp_congestion_ops/dctcp`.
    StructOps(String),
    Namespace {
        /// None for the daemon's own.
        netns: Option<Netns>,
        hook: NamespaceHook,
    },
    Netkit {
        /// Only its interfaces and its namespace count.
        link: NetworkLink,
        peer: bool,
    },
    Sockmap {
        map: String,
        /// `msg`, or as the section of an sk_skb program names it.
        hook: String,
    },
}

impl Target {
    /// The namespace and the interfaces whose coming and going matter to it.
    pub fn network(&self) -> Option<NetworkLink> {
        match self {
            Self::Network(link) | Self::Netkit { link, .. } => Some(link.clone()),
            Self::Namespace { netns: netns @ Some(_), .. } => {
                Some(NetworkLink::selecting(Default::default(), netns.clone()))
            }
            _ => None,
        }
    }

    pub fn user_code(&self) -> Option<&UserCode> {
        match self {
            Self::Uprobe(Uprobe { code, .. })
            | Self::UprobeMulti { code, .. }
            | Self::Usdt { code, .. } => Some(code),
            _ => None,
        }
    }

    /// The id of the pod or the container that it is in.
    pub fn workload(&self) -> Option<&str> {
        let netns = match self {
            Self::Network(link) | Self::Netkit { link, .. } => link.netns.as_ref(),
            Self::Namespace { netns, .. } => netns.as_ref(),
            _ => None,
        };
        match (netns, self.group()) {
            (Some(Netns::Pod { pod: id }), _)
            | (_, Some(Group::Pod(id) | Group::Container(id))) => Some(id),
            _ => None,
        }
    }

    /// The cgroup that it is on, or is limited to.
    pub fn group(&self) -> Option<&Group> {
        match self {
            Self::Cgroup { group, .. } => Some(group),
            _ => self.user_code()?.group.as_ref(),
        }
    }
}

pub(super) fn plus(offset: u64) -> String {
    if offset == 0 { String::new() } else { format!("+{offset:#x}") }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Network(link) | Self::Netkit { link, .. } => {
                f.write_str(&link.label(&link.interfaces))
            }
            Self::Tracepoint { category, name } => write!(f, "{category}/{name}"),
            Self::Kprobe { function, offset } => write!(f, "{function}{}", plus(*offset)),
            Self::Trampoline { function } => f.write_str(function),
            Self::Uprobe(uprobe) => uprobe.fmt(f),
            Self::Cgroup { group, .. } => group.fmt(f),
            Self::RawTracepoint { name }
            | Self::Syscall { name }
            | Self::Iterator { name, .. }
            | Self::StructOps(name)
            | Self::Sockmap { map: name, .. } => f.write_str(name),
            Self::KprobeMulti { functions } => f.write_str(&functions.join(",")),
            Self::UprobeMulti { code, functions } => code.show(f, functions.join(",")),
            Self::Usdt { code, probe } => code.show(f, probe),
            Self::PerfEvent(event) => event.fmt(f),
            Self::Namespace { netns, hook } => f.write_str(&network::label(netns.as_ref(), hook)),
        }
    }
}
