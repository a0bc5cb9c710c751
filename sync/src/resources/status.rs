//! What nodes report in their States, and what the controller makes of it.

use k8s_openapi::jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    links::{Direction, Type},
    spec::Reference,
};

/// The most that bpfman-operator's schema allows.
const MAX_MESSAGE_BYTES: usize = 32768;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Verdict {
    Success,
    Pending,
    Error,
    DeleteError,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// Success, Pending, Error or DeleteError.
    #[serde(rename = "type")]
    #[schemars(with = "String")]
    pub verdict: Verdict,
    /// Always True.
    status: String,
    /// The same as the type.
    #[schemars(with = "String")]
    reason: Verdict,
    pub message: String,
    /// The generation of the application that it is about.
    #[serde(default)]
    pub observed_generation: i64,
    #[schemars(extend("format" = "date-time"))]
    last_transition_time: String,
}

impl Condition {
    /// It keeps the time of the one `before`, if that had the same type.
    pub fn new(verdict: Verdict, message: &str, generation: i64, before: Option<&Self>) -> Self {
        let since = before.filter(|it| it.verdict == verdict).map(|it| &it.last_transition_time);
        Self {
            verdict,
            status: "True".into(),
            reason: verdict,
            message: abridge(message, MAX_MESSAGE_BYTES),
            observed_generation: generation,
            last_transition_time: since
                .cloned()
                .unwrap_or_else(|| format!("{:.0}", Timestamp::now())),
        }
    }
}

/// Cuts from the middle: a verifier's log has its subject first and its cause last.
pub fn abridge(text: &str, bytes: usize) -> String {
    const GAP: &str = "\n…\n";
    if text.len() <= bytes {
        return text.into();
    }
    let half = (bytes - GAP.len()) / 2;
    let (head, tail) = (text.floor_char_boundary(half), text.ceil_char_boundary(text.len() - half));
    format!("{}{GAP}{}", &text[..head], &text[tail..])
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationStatus {
    /// Always one.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    #[schemars(default)]
    pub observed_generation: i64,
    #[schemars(default)]
    pub nodes: Counts,
    /// The ConfigMaps that hold the entries of this generation, and of earlier ones that still run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub entries_from: Vec<Reference>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Counts {
    /// Those that nodeSelector matches.
    pub selected: i32,
    /// Those that run this generation as declared.
    pub ready: i32,
    pub pending: i32,
    pub failed: i32,
    /// Those that are not waited for: dead, cordoned, tainted, or with no object for their kernel.
    pub skipped: i32,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StateStatus {
    pub node: String,
    /// Rises by one at each write.
    pub update_count: i64,
    /// LoadSuccess, LoadError, NotLoaded, NotSelected, Held, NoKernelMapping, Queued, Refused or
    /// UnloadError.
    #[schemars(with = "String")]
    pub app_load_status: Load,
    /// Always one.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The generation that the kernel has, and that the programs are of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub running_generation: Option<i64>,
    #[schemars(default)]
    pub programs: Vec<ProgramState>,
}

/// What has become of the generation that the condition names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Load {
    #[serde(rename = "LoadSuccess")]
    Loaded,
    #[serde(rename = "LoadError")]
    Failed,
    NotLoaded,
    NotSelected,
    /// A taint or a cordon keeps it from its first placement.
    Held,
    NoKernelMapping,
    /// It waits for the node's turn in a rollout.
    Queued,
    /// It was taken back, since the node lost the API server.
    Refused,
    UnloadError,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = with_each_block)]
pub struct ProgramState {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Type,
    /// The kernel's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program_id: Option<i64>,
    /// Success, Pending or Error.
    #[schemars(with = "String")]
    pub program_link_status: Verdict,
    /// One entry, named after the type.
    #[serde(flatten)]
    pub block: std::collections::BTreeMap<String, LinkStates>,
}

/// A CRD cannot mix named fields with others.
fn with_each_block(schema: &mut schemars::Schema) {
    let block = schema.remove("additionalProperties").unwrap_or_default();
    let fields = schema.ensure_object().entry("properties").or_insert(serde_json::Value::Null);
    Type::ALL.into_iter().for_each(|kind| fields[kind.block()] = block.clone());
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct LinkStates {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    #[schemars(default)]
    pub links: Vec<LinkState>,
}

#[derive(Debug, Default, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LinkState {
    /// The same for as long as the link is.
    pub uuid: String,
    pub should_attach: bool,
    /// Attached, NotAttached or AttachError.
    pub link_status: &'static str,
    pub message: Option<String>,
    /// NAMESPACE/NAME
    pub pod: Option<String>,
    pub container: Option<String>,
    pub interface_name: Option<String>,
    pub netns_path: Option<String>,
    pub direction: Option<Direction>,
    pub priority: Option<i32>,
    pub proceed_on: Option<Vec<&'static str>>,
    pub name: Option<String>,
    pub target: Option<String>,
    pub function: Option<String>,
    pub offset: Option<i64>,
    pub pid: Option<i32>,
    /// Only bpfman-operator sets it.
    pub link_id: Option<i64>,
    /// Only bpfman-operator sets it.
    pub container_pid: Option<i32>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_message_keeps_both_ends_and_whole_characters() {
        for limit in 20..30 {
            let short = abridge(&format!("start{}end", "é".repeat(50)), limit);
            assert!(short.len() <= limit && short.starts_with("start") && short.ends_with("end"));
        }
    }
}
