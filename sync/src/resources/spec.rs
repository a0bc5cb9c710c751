//! What an application declares. Both kinds share it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Selector, links::Program};

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// The nodes that run it.
    pub node_selector: Selector,
    /// The taints that do not keep it from a node's first placement.
    #[serde(default)]
    pub tolerations: Vec<Toleration>,
    /// The object, for the kernels that no mapping matches. Without it those nodes are skipped.
    pub byte_code: Option<ByteCode>,
    /// An object for each kernel. The first match wins.
    #[serde(default)]
    pub kernel_mappings: Vec<KernelMapping>,
    /// The bytes of global variables, each in base64 or as a list of numbers.
    #[serde(default)]
    pub global_data: BTreeMap<String, Value>,
    /// Values for global variables, converted by their types as in a drop-in.
    #[serde(default)]
    pub globals: BTreeMap<String, Value>,
    #[schemars(length(min = 1))]
    pub programs: Vec<Program>,
    /// Sizes, entries and metrics, by the map's name.
    #[serde(default)]
    pub maps: BTreeMap<String, Map>,
    /// The one application of the same kind and namespace whose maps this one shares, by name.
    #[serde(default)]
    pub map_owner_selector: Selector,
    #[serde(default)]
    pub csi: Csi,
    /// Takes each change to a few nodes at a time.
    pub rollout: Option<Rollout>,
}

/// As in a pod.
#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Toleration {
    pub key: String,
    #[schemars(extend("enum" = ["", "Equal", "Exists"]))]
    pub operator: String,
    pub value: String,
    #[schemars(extend("enum" = ["", "NoSchedule", "PreferNoSchedule", "NoExecute"]))]
    pub effect: String,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1, "maxProperties" = 1))]
pub struct ByteCode {
    pub image: Option<Image>,
    /// An absolute path on the node. Not for a namespaced application.
    pub path: Option<String>,
    pub config_map: Option<ConfigMapKey>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    /// With its registry.
    pub url: String,
    /// IfNotPresent by default.
    pub image_pull_policy: Option<PullPolicy>,
    pub image_pull_secret: Option<Reference>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub enum PullPolicy {
    Always,
    IfNotPresent,
    Never,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Reference {
    /// A namespaced application can name only its own, which is the default.
    pub namespace: Option<String>,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ConfigMapKey {
    #[serde(flatten)]
    pub object: Reference,
    /// In its data or its binaryData.
    pub key: String,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KernelMapping {
    /// A kernel's release, as `uname -r` prints it.
    pub literal: Option<String>,
    /// In place of literal: matches anywhere in the release.
    pub regexp: Option<String>,
    /// Its url or path may hold ${KERNEL_FULL_VERSION}, ${KERNEL_XYZ}, ${KERNEL_X} and so on.
    pub byte_code: ByteCode,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Map {
    #[schemars(range(min = 1))]
    pub max_entries: Option<i64>,
    /// What an upgrade may do if the map's definition has changed.
    #[schemars(extend("enum" = ["Recreate", "Copy"]))]
    pub on_change: Option<String>,
    #[serde(default)]
    pub entries: Vec<Entry>,
    /// An entries file: a key and perhaps a value on each line.
    pub entries_from: Option<ConfigMapKey>,
    /// For the entries that have no value.
    pub default_value: Option<Value>,
    /// counter, gauge, histogram, or the table that a drop-in takes.
    pub metric: Option<Value>,
    /// Sends a buffer's records to the node's journal, as in a drop-in.
    pub log: Option<Value>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
pub struct Entry {
    pub key: Value,
    pub value: Option<Value>,
}

/// Who may mount its maps.
#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Csi {
    /// The namespaces of the pods that may. A namespaced application allows its own and no other.
    pub allowed_namespaces: Vec<String>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    /// How many nodes change at once: a number, or a percentage of those selected. At least one does.
    pub max_unavailable: Amount,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub enum Amount {
    Nodes(usize),
    Percent(usize),
}

impl Amount {
    pub fn of(self, nodes: usize) -> usize {
        match self {
            Self::Nodes(count) => count,
            Self::Percent(percent) => nodes * percent / 100,
        }
        .max(1)
    }
}

impl TryFrom<Value> for Amount {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let percent = || value.as_str()?.strip_suffix('%')?.parse().ok().filter(|it| *it <= 100);
        let nodes = value.as_u64().and_then(|count| count.try_into().ok());
        (nodes.map(Self::Nodes).or_else(|| percent().map(Self::Percent)))
            .ok_or_else(|| format!("maxUnavailable is {value}, not a number or a percentage"))
    }
}

impl JsonSchema for Amount {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Amount".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "x-kubernetes-int-or-string": true, "minimum": 1, "pattern": "^([1-9][0-9]?|100)%$",
        })
    }
}
