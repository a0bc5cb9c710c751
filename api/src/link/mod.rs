//! Where a program is to be attached. The keys of a link depend on the program's kind.

mod group;
pub(crate) mod kernel;
pub(crate) mod namespace;
mod netns;
pub(crate) mod network;
mod user;

use std::fmt;

use bpfapp_object::{Kind, Object, Program, map_type_name};
pub use group::Group;
pub use kernel::{PerfEvent, Sampling};
pub use namespace::{NamespaceHook, Netfilter};
pub use netns::Netns;
pub use network::{NetworkHook, NetworkLink, XdpMode};
use serde::{Deserialize, Serialize};
pub use user::{Uprobe, UserCode};

use crate::{
    Fault, Origin,
    fault::choices,
    tree::{Field, Fields, Node, Value},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub origin: Origin,
    /// Having no target is no fault.
    pub optional: bool,
    pub target: Target,
}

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

/// A link's table, beside what the program's section already says.
#[derive(Clone, Copy)]
struct Input<'a> {
    origin: &'a Origin,
    fields: Fields<'a>,
    kind: &'a Kind,
    object: &'a Object,
    section_target: Option<&'a str>,
}

type Reader = fn(Input<'_>) -> Result<Target, Fault>;

pub(crate) fn keys_of(kind: &Kind) -> Option<Vec<&'static str>> {
    hook_of(kind).map(|(keys, _)| keys)
}

fn hook_of(kind: &Kind) -> Option<(Vec<&'static str>, Reader)> {
    const NETWORK: &[&str] =
        &["interface", "exclude", "primary", "netns", "pod", "priority", "proceed_on"];
    const GROUP: &[&str] = &["unit", "cgroup", "container", "pod"];
    const USER: &[&str] = &["target", "pid", "unit", "cgroup", "container"];
    use Kind::*;
    let (mut keys, reader): (_, Reader) = match kind {
        Xdp => ([NETWORK, &["mode"]].concat(), network::xdp),
        Tc => ([NETWORK, &["direction"]].concat(), network::tc),
        Tracepoint => (vec!["name"], kernel::tracepoint),
        Kprobe => (vec!["function", "offset"], kernel::kprobe),
        Kretprobe => (vec!["function"], kernel::kprobe),
        Fentry | Fexit | FmodRet => (vec!["function"], kernel::trampoline),
        Uprobe | Uretprobe => ([USER, &["function", "offset"]].concat(), user::uprobe),
        CgroupSkb => ([GROUP, &["direction"]].concat(), group::cgroup),
        CgroupSock | CgroupSockAddr | CgroupSockopt => (GROUP.into(), group::cgroup),
        CgroupSysctl | CgroupDevice | SockOps => (GROUP.into(), group::cgroup),
        RawTracepoint | BtfTracepoint | Lsm | Ksyscall | Kretsyscall => {
            (vec!["name"], kernel::named)
        }
        KprobeMulti | KretprobeMulti => (vec!["function"], kernel::kprobe_multi),
        UprobeMulti | UretprobeMulti => ([USER, &["function"]].concat(), user::uprobe_multi),
        Usdt => ([USER, &["probe"]].concat(), user::usdt),
        PerfEvent => (vec!["event", "frequency", "period"], kernel::perf_event),
        Iterator => (vec!["map"], kernel::iterator),
        StructOps => (vec![], kernel::struct_ops),
        SkLookup | FlowDissector => (vec!["netns", "pod"], namespace::sockets),
        Netfilter => (vec!["netns", "pod", "family", "hook", "priority"], namespace::netfilter),
        Netkit => (vec!["interface", "exclude", "netns", "pod"], network::netkit),
        SkMsg => (vec!["map"], network::sockmap),
        SkSkb => (vec!["map", "hook"], network::sockmap),
        Other(_) => return None,
    };
    keys.push("optional");
    Some((keys, reader))
}

impl Link {
    /// The link `{}`, if the program's section names its whole target.
    pub(crate) fn implied(origin: &Origin, program: &Program, object: &Object) -> Option<Self> {
        program.target.as_ref()?;
        let empty =
            Node { origin: origin.clone(), span: 0..0, value: Value::Table(Default::default()) };
        Self::read(&empty, program, object).ok()
    }

    pub(crate) fn read(node: &Node, program: &Program, object: &Object) -> Result<Self, Fault> {
        let (origin, kind) = (&node.origin, &program.kind);
        let (keys, reader) = hook_of(kind).ok_or_else(|| {
            origin.fault(format!(
                "{} is a {kind} program, which bpfapp can load but not attach\n  remove its links",
                program.name
            ))
        })?;
        let fields =
            node.fields(format_args!("a link of {kind} program {}", program.name), &keys)?;
        Ok(Self {
            origin: origin.clone(),
            optional: fields.read("optional", Field::boolean)?.unwrap_or(false),
            target: reader(Input {
                origin,
                fields,
                kind,
                object,
                section_target: program.target.as_deref(),
            })?,
        })
    }
}

impl Input<'_> {
    fn needs(self, key: &str, example: &str) -> Fault {
        self.origin.fault(format!(
            "this link needs `{key}`, since the program's section does not give it\n  \
             add: {key} = \"{example}\""
        ))
    }

    /// One of a hook's sides. A program was verified for the one that its section names.
    fn side<const N: usize>(
        self,
        key: &str,
        sides: [&'static str; N],
    ) -> Result<&'static str, Fault> {
        let in_section = sides.into_iter().find(|side| self.section_target == Some(side));
        let declared = self.fields.read(key, |field| {
            let side = field.choice(&sides.map(|side| (side, side)))?;
            match in_section.filter(|fixed| *fixed != side) {
                Some(fixed) => {
                    Err(field.expected(format!("{fixed:?}, as the program's section says")))
                }
                None => Ok(side),
            }
        })?;
        declared.or(in_section).ok_or_else(|| self.needs(key, sides[0]))
    }

    /// The link's names and globs of functions, or else the one `in_section`.
    fn patterns(self, in_section: Option<&str>, example: &str) -> Result<Vec<String>, Fault> {
        let pattern = |field: Field<'_, '_>| match field.text()? {
            text if !text.is_empty() && glob::Pattern::new(text).is_ok() => Ok(text.to_owned()),
            _ => Err(field.expected(format!("a function's name, or a glob such as {example:?}"))),
        };
        let declared = self.fields.read("function", |field| field.each(pattern))?;
        let patterns = declared.unwrap_or_else(|| Vec::from_iter(in_section.map(String::from)));
        if patterns.is_empty() { Err(self.needs("function", example)) } else { Ok(patterns) }
    }

    /// One of the object's maps, of a type that `fits`.
    fn map(self, fits: impl Fn(&str) -> bool) -> Result<String, Fault> {
        let maps = self.object.maps.iter().filter(|map| fits(map_type_name(map.map_type)));
        let names: Vec<_> = maps.map(|map| map.name.as_str()).collect();
        let declared = self.fields.read("map", |field| match field.text()? {
            name if names.contains(&name) => Ok(name.to_owned()),
            _ => {
                Err(field.expected(format!("a map of the object that fits ({})", choices(&names))))
            }
        })?;
        declared.ok_or_else(|| self.needs("map", names.first().unwrap_or(&"NAME")))
    }

    /// The link's function and offset, or else those of `in_section`: `FUNCTION[+OFFSET]`.
    fn location(self, in_section: Option<&str>) -> Result<(Option<String>, Option<u64>), Fault> {
        let offset = self.fields.read("offset", |field| field.integer(0, u64::from(u32::MAX)))?;
        let function = self.fields.read("function", |field| match field.text()?.trim() {
            name if name.is_empty() || name.contains(char::is_control) => {
                Err(field.expected("a function's name"))
            }
            name => Ok(name.to_owned()),
        })?;
        let (None, Some(in_section)) = (&function, in_section) else {
            return Ok((function, offset));
        };
        let (function, in_section) = in_section.split_once('+').unwrap_or((in_section, "0"));
        let in_section = match in_section.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16),
            None => in_section.parse(),
        };
        let in_section = in_section.map_err(|_| self.needs("function", "NAME"))?;
        Ok((Some(function.to_owned()), offset.or(Some(in_section))))
    }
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

fn plus(offset: u64) -> String {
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
