//! What `plan`, `top` and `doctor` are told.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What an `apply` would do. Each action is one word, which `docs/seeing.md` explains.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    pub name: String,
    pub action: String,
    pub message: String,
    pub programs: Vec<Step>,
    pub maps: Vec<Step>,
    pub globals: Vec<Step>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Step {
    pub name: String,
    pub action: String,
    pub note: String,
}

/// The kernel's totals for one program, which may be a chain.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Cost {
    pub id: u32,
    /// `APP/PROGRAM`, in running order.
    pub programs: Vec<String>,
    pub runs: u64,
    pub nanoseconds: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Diagnosis {
    pub kernel: String,
    pub features: BTreeMap<String, bool>,
    pub program_types: BTreeMap<String, bool>,
    pub map_types: BTreeMap<String, bool>,
    pub foreign: Vec<ForeignProgram>,
}

/// Another tool's program on a hook that we use or want.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct ForeignProgram {
    pub target: String,
    pub hook: String,
    /// `before` ours, `after` it, or `instead` of it.
    pub position: String,
    pub id: u32,
    pub name: String,
}
