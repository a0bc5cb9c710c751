//! What runs, as `bpfappctl status --json` prints it.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub name: String,
    pub description: String,
    pub state: State,
    /// Some version runs, with no required link failed or without a target.
    pub enforced: bool,
    pub message: String,
    /// The drop-in and its overrides.
    pub files: Vec<String>,
    /// Drop-ins of the same name in weaker directories.
    pub hidden: Vec<String>,
    /// `sha256:HEX` of the object that runs, or empty.
    pub digest: String,
    /// `sha256:HEX` of the object that the files name, or empty.
    pub desired_digest: String,
    /// The image that runs, as `NAME[:TAG]@sha256:HEX`, or empty.
    pub image: String,
    /// The Unix time at which a change is reverted unless it has been confirmed.
    pub confirm_by: Option<u64>,
    pub programs: Vec<ProgramStatus>,
    pub maps: Vec<MapStatus>,
}

impl Status {
    pub fn links(&self) -> impl Iterator<Item = &LinkStatus> {
        self.programs.iter().flat_map(|program| &program.links)
    }

    /// What anyone may see of a fault, whose message may quote a drop-in and the values in it.
    #[must_use]
    pub fn without_causes(mut self) -> Self {
        const HIDDEN: &str = "only an administrator can see the cause";
        self.message = HIDDEN.into();
        let links = self.programs.iter_mut().flat_map(|program| &mut program.links);
        links
            .filter(|link| link.state == LinkState::Failed)
            .for_each(|link| link.message = HIDDEN.into());
        self
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// What is declared is in the kernel.
    Ready,
    /// It is being loaded, or a link has no target yet.
    #[default]
    Waiting,
    /// Running, but not as declared.
    Degraded,
    /// Nothing of it runs.
    Failed,
    Disabled,
}

impl State {
    pub fn is_faulty(self) -> bool {
        matches!(self, Self::Degraded | Self::Failed)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProgramStatus {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    /// The kernel's id; 0 if it is not loaded.
    pub id: u32,
    pub links: Vec<LinkStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LinkStatus {
    pub target: String,
    pub state: LinkState,
    pub message: String,
    /// The systemd unit that it is for, or empty.
    pub unit: String,
    /// `xdp`, `ingress` or `egress`; empty for a tracer.
    pub hook: String,
    /// `native`, `generic`, `tcx` or `clsact`; empty for a tracer.
    pub mode: String,
    /// As declared, for a link to a network hook.
    pub priority: Option<i32>,
    pub proceed_on: Vec<String>,
    /// How often it was put back after something else had detached it.
    pub restored: u32,
    /// All that runs on the same network hook, in order.
    pub chain: Vec<ChainMember>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LinkState {
    Attached,
    #[default]
    Waiting,
    Failed,
    /// Optional, and without a target.
    Skipped,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ChainMember {
    pub application: String,
    pub program: String,
    pub priority: i32,
    /// It runs with no function call.
    pub inlined: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct MapStatus {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub id: u32,
    pub pin: String,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for LinkState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
