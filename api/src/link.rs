//! Where a program is to be attached. The keys of a link depend on the program's kind.

use std::{fmt, path::PathBuf};

use bpfapp_object::{Kind, Program};
use serde::{Deserialize, Serialize};

use crate::{
    Fault, Interfaces, Origin,
    tree::{Field, Fields, Node},
};

const DEFAULT_PRIORITY: i32 = 1000;

const XDP_VERDICTS: &[(&str, i32)] =
    &[("aborted", 0), ("drop", 1), ("pass", 2), ("tx", 3), ("redirect", 4)];
const XDP_PROCEEDS: &[i32] = &[2];

const TC_VERDICTS: &[(&str, i32)] = &[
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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NetworkLink {
    pub hook: NetworkHook,
    pub interfaces: Interfaces,
    /// The namespace's file; none for the daemon's own.
    pub netns: Option<PathBuf>,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Uprobe {
    /// A path, or the bare name of a library or command.
    pub target: PathBuf,
    pub function: Option<String>,
    /// From the function's start, or else from the file's.
    pub offset: u64,
    pub pid: Option<u32>,
}

/// A link's table, beside what the program's section already says.
#[derive(Clone, Copy)]
struct Input<'a> {
    origin: &'a Origin,
    fields: Fields<'a>,
    section_target: Option<&'a str>,
}

type Reader = fn(Input<'_>) -> Result<Target, Fault>;

fn hook_of(kind: &Kind) -> Option<(Vec<&'static str>, Reader)> {
    let network =
        |own| vec!["interface", "exclude", "primary", "netns", "priority", "proceed_on", own];
    Some(match kind {
        Kind::Xdp => (network("mode"), xdp),
        Kind::Tc => (network("direction"), tc),
        Kind::Tracepoint => (vec!["name"], tracepoint),
        Kind::Kprobe => (vec!["function", "offset"], kprobe),
        Kind::Kretprobe => (vec!["function"], kprobe),
        Kind::Uprobe | Kind::Uretprobe => (vec!["target", "function", "offset", "pid"], uprobe),
        Kind::Fentry | Kind::Fexit => (vec!["function"], trampoline),
        Kind::Other(_) => return None,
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
            target: reader(Input { origin, fields, section_target: program.target.as_deref() })?,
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

fn xdp(input: Input<'_>) -> Result<Target, Fault> {
    network(input, NetworkHook::Xdp, XDP_VERDICTS, XDP_PROCEEDS)
}

fn tc(input: Input<'_>) -> Result<Target, Fault> {
    let directions = [("ingress", NetworkHook::Ingress), ("egress", NetworkHook::Egress)];
    let in_section = directions.iter().find(|(name, _)| input.section_target == Some(name));
    let hook = (input.fields.read("direction", |field| field.choice(&directions))?)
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
    let netns = fields.read("netns", |field| match field.text()? {
        "" | "." | ".." => Err(field.expected("a namespace's name or path")),
        path if path.contains('/') => Ok(field.node.origin.resolve(path)),
        name => Ok(PathBuf::from(NetworkLink::NAMED_NAMESPACES).join(name)),
    })?;
    let modes = [("native", XdpMode::Native), ("generic", XdpMode::Generic)];
    let priority = fields.read("priority", |field| field.integer(i32::MIN, i32::MAX))?;
    Ok(Target::Network(NetworkLink {
        hook,
        interfaces: Interfaces::read(origin, fields)?,
        netns,
        priority: priority.unwrap_or(DEFAULT_PRIORITY),
        proceed_on,
        mode: fields.read("mode", |field| field.choice(&modes))?,
    }))
}

fn tracepoint(input: Input<'_>) -> Result<Target, Fault> {
    const EXAMPLE: &str = "syscalls/sys_enter_kill";
    // Both parts go into a path in tracefs.
    let is_word = |part: &str| {
        !part.is_empty() && part.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b))
    };
    let parse = |text: &str| {
        let (category, name) = text.trim().split_once(['/', ':'])?;
        (is_word(category) && is_word(name))
            .then(|| Target::Tracepoint { category: category.into(), name: name.into() })
    };
    let declared = input.fields.read("name", |field| {
        parse(field.text()?)
            .ok_or_else(|| field.expected(format!("CATEGORY/NAME, as in {EXAMPLE}")))
    })?;
    declared.or_else(|| parse(input.section_target?)).ok_or_else(|| input.needs("name", EXAMPLE))
}

fn kprobe(input: Input<'_>) -> Result<Target, Fault> {
    let (function, offset) = input.location(input.section_target)?;
    let function = function.ok_or_else(|| input.needs("function", "tcp_connect"))?;
    Ok(Target::Kprobe { function, offset: offset.unwrap_or(0) })
}

fn trampoline(input: Input<'_>) -> Result<Target, Fault> {
    let (function, _) = input.location(input.section_target)?;
    Ok(Target::Trampoline {
        function: function.ok_or_else(|| input.needs("function", "tcp_connect"))?,
    })
}

fn uprobe(input: Input<'_>) -> Result<Target, Fault> {
    let in_section = input.section_target.and_then(|target| target.split_once(':'));
    let target = input.fields.read("target", |field| match field.text()? {
        "" => Err(field.expected("a path, or the name of a library or command")),
        path if path.contains('/') => Ok(field.node.origin.resolve(path)),
        name => Ok(name.into()),
    })?;
    let target = (target.or_else(|| in_section.map(|(file, _)| file.into())))
        .ok_or_else(|| input.needs("target", "libc"))?;
    let (function, offset) = input.location(in_section.map(|(_, location)| location))?;
    if function.is_none() && offset.is_none() {
        return Err(input.needs("function", "malloc"));
    }
    let pid = input.fields.read("pid", |field| field.integer(1, i32::MAX.unsigned_abs()))?;
    Ok(Target::Uprobe(Uprobe { target, function, offset: offset.unwrap_or(0), pid }))
}

impl NetworkLink {
    const NAMED_NAMESPACES: &str = "/run/netns";

    /// How the status names `interface` in this link's namespace.
    pub fn label(&self, interface: impl fmt::Display) -> String {
        match &self.netns {
            None => interface.to_string(),
            Some(path) => {
                let netns = path.strip_prefix(Self::NAMED_NAMESPACES).unwrap_or(path);
                format!("{}:{interface}", netns.display())
            }
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plus = |offset: u64| {
            if offset == 0 { String::new() } else { format!("+{offset:#x}") }
        };
        match self {
            Self::Network(link) => f.write_str(&link.label(&link.interfaces)),
            Self::Tracepoint { category, name } => write!(f, "{category}/{name}"),
            Self::Kprobe { function, offset } => write!(f, "{function}{}", plus(*offset)),
            Self::Trampoline { function } => f.write_str(function),
            Self::Uprobe(Uprobe { target, function, offset, pid }) => {
                let function = function.as_deref().unwrap_or_default();
                write!(f, "{}:{function}{}", target.display(), plus(*offset))?;
                pid.map_or(Ok(()), |pid| write!(f, " in process {pid}"))
            }
        }
    }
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
