//! Where a program is to be attached. The keys of a link depend on the program's kind.

mod group;
mod kernel;
mod network;
mod user;

use std::fmt;

use bpfapp_object::{Kind, Program};
pub use group::Group;
pub use network::{NetworkHook, NetworkLink, XdpMode};
use serde::{Deserialize, Serialize};
pub use user::{Uprobe, UserCode};

use crate::{
    Fault, Origin,
    tree::{Field, Fields, Node},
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
    /// fentry and fexit
    Trampoline {
        function: String,
    },
    Cgroup {
        group: Group,
        /// As a section names it: `egress`, `connect4`.
        hook: String,
    },
}

/// A link's table, beside what the program's section already says.
#[derive(Clone, Copy)]
struct Input<'a> {
    origin: &'a Origin,
    fields: Fields<'a>,
    kind: &'a Kind,
    section_target: Option<&'a str>,
}

type Reader = fn(Input<'_>) -> Result<Target, Fault>;

fn hook_of(kind: &Kind) -> Option<(Vec<&'static str>, Reader)> {
    const NETWORK: &[&str] =
        &["interface", "exclude", "primary", "netns", "priority", "proceed_on"];
    const GROUP: &[&str] = &["unit", "cgroup", "container"];
    const USER: &[&str] = &["target", "pid", "unit", "cgroup", "container"];
    use Kind::*;
    Some(match kind {
        Xdp => ([NETWORK, &["mode"]].concat(), network::xdp),
        Tc => ([NETWORK, &["direction"]].concat(), network::tc),
        Tracepoint => (vec!["name"], kernel::tracepoint),
        Kprobe => (vec!["function", "offset"], kernel::kprobe),
        Kretprobe => (vec!["function"], kernel::kprobe),
        Fentry | Fexit => (vec!["function"], kernel::trampoline),
        Uprobe | Uretprobe => ([USER, &["function", "offset"]].concat(), user::uprobe),
        CgroupSkb => ([GROUP, &["direction"]].concat(), group::cgroup),
        CgroupSock | CgroupSockAddr | CgroupSockopt => (GROUP.into(), group::cgroup),
        CgroupSysctl | CgroupDevice | SockOps => (GROUP.into(), group::cgroup),
        Other(_) => return None,
    })
}

impl Link {
    pub(crate) fn read(node: &Node, program: &Program) -> Result<Self, Fault> {
        let (origin, kind) = (&node.origin, &program.kind);
        let (mut keys, reader) = hook_of(kind).ok_or_else(|| {
            origin.fault(format!(
                "{} is a {kind} program, which bpfapp can load but not attach\n  remove its links",
                program.name
            ))
        })?;
        keys.push("optional");
        let fields =
            node.fields(format_args!("a link of {kind} program {}", program.name), &keys)?;
        Ok(Self {
            origin: origin.clone(),
            optional: fields.read("optional", Field::boolean)?.unwrap_or(false),
            target: reader(Input {
                origin,
                fields,
                kind,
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

    /// One of two sides. A program was verified for the one that its section names.
    fn side(self, key: &str, sides: [&'static str; 2]) -> Result<&'static str, Fault> {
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
    pub fn user_code(&self) -> Option<&UserCode> {
        match self {
            Self::Uprobe(Uprobe { code, .. }) => Some(code),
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
            Self::Network(link) => f.write_str(&link.label(&link.interfaces)),
            Self::Tracepoint { category, name } => write!(f, "{category}/{name}"),
            Self::Kprobe { function, offset } => write!(f, "{function}{}", plus(*offset)),
            Self::Trampoline { function } => f.write_str(function),
            Self::Uprobe(uprobe) => uprobe.fmt(f),
            Self::Cgroup { group, .. } => group.fmt(f),
        }
    }
}
