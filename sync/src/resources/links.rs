//! An application's programs, and where they go.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Selector;

/// It has at most one block of links. With no links it is only loaded.
#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
pub struct Program {
    /// Its function in the object.
    #[schemars(length(min = 1))]
    pub name: String,
    /// The name of its block, in any case. Optional.
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub xdp: Option<Block<XdpLink>>,
    pub tc: Option<Block<TcLink>>,
    pub tcx: Option<Block<TcxLink>>,
    pub fentry: Option<Trampoline>,
    pub fexit: Option<Trampoline>,
    pub kprobe: Option<Block<KprobeLink>>,
    pub kretprobe: Option<Block<KretprobeLink>>,
    pub uprobe: Option<Block<UprobeLink>>,
    pub uretprobe: Option<Block<UprobeLink>>,
    pub tracepoint: Option<Block<TracepointLink>>,
    /// For every kind of cgroup hook.
    pub cgroup: Option<Block<CgroupLink>>,
    /// For any other hook. Not for a namespaced application.
    pub other: Option<Block<OtherLink>>,
}

/// A program's `type`. Its block has the same name in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub enum Type {
    #[serde(rename = "XDP")]
    Xdp,
    #[serde(rename = "TC")]
    Tc,
    #[serde(rename = "TCX")]
    Tcx,
    FEntry,
    FExit,
    KProbe,
    KRetProbe,
    UProbe,
    URetProbe,
    TracePoint,
    Cgroup,
    Other,
}

impl Type {
    pub const ALL: [Self; 12] = {
        use Type::*;
        [
            Xdp, Tc, Tcx, FEntry, FExit, KProbe, KRetProbe, UProbe, URetProbe, TracePoint, Cgroup,
            Other,
        ]
    };

    pub fn block(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.block().eq_ignore_ascii_case(name))
    }
}

impl Program {
    /// What its `type` and its block say, if it has either.
    pub fn declared_type(&self) -> Result<Option<Type>, String> {
        let has = |kind: &Type| match kind {
            Type::Xdp => self.xdp.is_some(),
            Type::Tc => self.tc.is_some(),
            Type::Tcx => self.tcx.is_some(),
            Type::FEntry => self.fentry.is_some(),
            Type::FExit => self.fexit.is_some(),
            Type::KProbe => self.kprobe.is_some(),
            Type::KRetProbe => self.kretprobe.is_some(),
            Type::UProbe => self.uprobe.is_some(),
            Type::URetProbe => self.uretprobe.is_some(),
            Type::TracePoint => self.tracepoint.is_some(),
            Type::Cgroup => self.cgroup.is_some(),
            Type::Other => self.other.is_some(),
        };
        let read = |name: &str| {
            let all = Type::ALL.map(Type::block).join(", ");
            Type::named(name).ok_or(format!("{name:?} is no type\n  the types are: {all}"))
        };
        let named = self.kind.as_deref().map(read).transpose()?;
        let mut blocks = Type::ALL.into_iter().filter(has);
        match (named, blocks.next(), blocks.next()) {
            (_, Some(one), Some(other)) => {
                Err(format!("it has both `{}` and `{}`\n  remove one", one.block(), other.block()))
            }
            (Some(named), Some(block), _) if named != block => {
                Err(format!("its type is {}, but its block is `{}`", named.block(), block.block()))
            }
            (named, block, _) => Ok(named.or(block)),
        }
    }
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
pub struct Block<L> {
    #[serde(default = "Vec::<L>::new")]
    pub links: Vec<L>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NetworkLink {
    pub interface_selector: InterfaceSelector,
    /// The pods whose interfaces are meant. Without it, the node's own.
    pub network_namespaces: Option<Pods>,
    /// Lower runs first; 1000 by default.
    #[schemars(range(min = 0, max = 1000))]
    pub priority: Option<i32>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct XdpLink {
    #[serde(flatten)]
    pub network: NetworkLink,
    /// The verdicts after which the next program runs; Pass by default.
    #[serde(default)]
    #[schemars(extend("items" = XDP.schema()))]
    pub proceed_on: Vec<String>,
    /// Without it, native where the driver allows.
    #[schemars(extend("enum" = ["Native", "Generic"]))]
    pub mode: Option<String>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
pub struct TcxLink {
    #[serde(flatten)]
    pub network: NetworkLink,
    pub direction: Direction,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TcLink {
    #[serde(flatten)]
    pub hook: TcxLink,
    /// The verdicts after which the next program runs; Pipe by default.
    #[serde(default)]
    #[schemars(extend("items" = TC.schema()))]
    pub proceed_on: Vec<String>,
}

/// A hook's verdicts. A drop-in writes their names in lower case.
pub struct Verdicts {
    pub names: &'static [&'static str],
    pub default: &'static str,
}

pub const XDP: Verdicts =
    Verdicts { names: &["Aborted", "Drop", "Pass", "TX", "ReDirect"], default: "Pass" };
pub const TC: Verdicts = Verdicts {
    names: &[
        "UnSpec",
        "OK",
        "ReClassify",
        "Shot",
        "Pipe",
        "Stolen",
        "Queued",
        "Repeat",
        "ReDirect",
        "Trap",
    ],
    default: "Pipe",
};

impl Verdicts {
    /// What an empty slot of bpfman's dispatcher returns. A chain has no such slot.
    pub const EMPTY_SLOT: &str = "DispatcherReturn";

    fn schema(&self) -> Value {
        serde_json::json!({ "type": "string", "enum": ([self.names, &[Self::EMPTY_SLOT]].concat()) })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Direction {
    Ingress,
    Egress,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1, "maxProperties" = 1))]
pub struct InterfaceSelector {
    /// Names, each of which must exist, or /regexes/.
    #[serde(default)]
    pub interfaces: Vec<String>,
    /// The interface that has the Node's InternalIP.
    #[serde(default)]
    pub primary_node_interface: bool,
    /// Interfaces as they appear, on the node and in its named network namespaces.
    pub interfaces_discovery_config: Option<Discovery>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Discovery {
    /// Must be true.
    #[serde(default)]
    pub interface_auto_discovery: bool,
    /// Names or /regexes/. All by default.
    #[serde(default)]
    pub allowed_interfaces: Vec<String>,
    /// The same forms. It wins; lo by default.
    pub exclude_interfaces: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pods {
    /// All by default. A namespaced application has only its own.
    #[serde(default)]
    pub namespace: String,
    pub pods: Selector,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Containers {
    #[serde(flatten)]
    pub pods: Pods,
    /// All by default.
    #[serde(default)]
    pub container_names: Vec<String>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
pub struct Trampoline {
    /// For the links that name none.
    pub function: Option<String>,
    #[serde(default)]
    pub links: Vec<TrampolineLink>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
pub struct TrampolineLink {
    pub function: Option<String>,
    /// Has no effect.
    #[schemars(extend("enum" = ["Attach"]))]
    pub mode: Option<String>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
pub struct KprobeLink {
    pub function: Option<String>,
    pub offset: Option<i64>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
pub struct KretprobeLink {
    pub function: Option<String>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
pub struct TracepointLink {
    /// CATEGORY/NAME
    pub name: Option<String>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
pub struct UprobeLink {
    /// An absolute path, or the bare name of a library or command.
    pub target: String,
    pub function: Option<String>,
    /// From the function's start, or else from the file's.
    pub offset: Option<i64>,
    /// Limits it to one process of the node.
    pub pid: Option<i32>,
    /// In place of pid: the containers in which the target is probed.
    pub containers: Option<Containers>,
}

/// It takes one of pods, containers, unit and path.
#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
pub struct CgroupLink {
    pub pods: Option<Pods>,
    pub containers: Option<Containers>,
    /// A systemd unit of the node.
    pub unit: Option<String>,
    /// From the root of the cgroup tree.
    pub path: Option<String>,
    /// For a cgroup/skb program.
    pub direction: Option<Direction>,
}

/// The keys of a drop-in's link, and perhaps one of these selectors.
#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OtherLink {
    pub network_namespaces: Option<Pods>,
    pub containers: Option<Containers>,
    #[serde(flatten)]
    pub keys: BTreeMap<String, Value>,
}
