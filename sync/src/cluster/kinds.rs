//! What is kept of each kind.

use std::{collections::BTreeSet, net::IpAddr};

use bpfapp_api::Digest;
use k8s_openapi::{api::core::v1::Namespace, jiff::Timestamp};
use kube::runtime::watcher::Config;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Cache, Cluster, Object, Slim};
use crate::{
    names::Key,
    resources::{
        self, Labels, TENANT_LABEL,
        spec::{Reference, Spec},
        status::{Condition, Load},
    },
};

fn read<T: DeserializeOwned + Default>(value: &Value) -> T {
    T::deserialize(value).unwrap_or_default()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The status of a built-in object's condition.
fn condition<'a>(status: &'a Value, kind: &str) -> Option<&'a str> {
    items(&status["conditions"]).find(|it| it["type"] == kind)?["status"].as_str()
}

/// The status of an application or a State, as the server has it.
#[derive(Debug, PartialEq)]
pub struct Reported {
    pub condition: Option<Condition>,
    pub(super) digest: Digest,
}

impl Reported {
    pub fn of(status: &Value) -> Self {
        Self { condition: read(&status["conditions"][0]), digest: Self::digest_of(status) }
    }

    /// Leaves out what changes only because it is written.
    pub(super) fn digest_of(status: &Value) -> Digest {
        let mut status = status.clone();
        for volatile in ["/updateCount", "/conditions/0/lastTransitionTime"] {
            status.pointer_mut(volatile).map(Value::take);
        }
        Digest::of(status.to_string().as_bytes())
    }
}

#[derive(Debug, PartialEq)]
pub struct Application {
    pub uid: String,
    pub generation: i64,
    pub labels: Labels,
    pub finalizers: Vec<String>,
    pub deleted: Option<Timestamp>,
    /// bpfman-operator's CRDs let through some that cannot be read.
    pub spec: Result<Spec, String>,
    /// As in its status.
    pub entries_from: BTreeSet<Reference>,
    pub reported: Reported,
}

impl Slim for Application {
    fn of(Object { metadata, data }: Object) -> Self {
        Self {
            uid: metadata.uid.unwrap_or_default(),
            generation: metadata.generation.unwrap_or_default(),
            labels: metadata.labels.unwrap_or_default(),
            finalizers: metadata.finalizers.unwrap_or_default(),
            deleted: metadata.deletion_timestamp.map(|time| time.0),
            spec: match &data["spec"] {
                Value::Null => Err("the spec is missing, or is nested too deeply".into()),
                spec => Spec::deserialize(spec).map_err(|error| format!("invalid spec: {error}")),
            },
            entries_from: read(&data["status"]["entriesFrom"]),
            reported: Reported::of(&data["status"]),
        }
    }
}

impl Application {
    /// Whether a change matters to anyone but those who read its status.
    pub fn differs(old: Option<&Self>, new: Option<&Self>) -> bool {
        let [old, new] =
            [old, new].map(|it| it.map(|it| (&it.uid, it.generation, &it.labels, it.deleted)));
        old != new
    }
}

#[derive(Debug, PartialEq)]
pub struct State {
    pub uid: String,
    pub application: String,
    pub application_uid: String,
    pub node: String,
    pub deleted: Option<Timestamp>,
    /// The generation that the node may take, and since when.
    pub turn: Option<(i64, Timestamp)>,
    pub load: Option<Load>,
    pub running_generation: Option<i64>,
    pub update_count: i64,
    pub reported: Reported,
}

impl Slim for State {
    fn of(Object { metadata, data }: Object) -> Self {
        let mut notes = metadata.annotations.unwrap_or_default();
        let label = metadata.labels.unwrap_or_default().remove(resources::APPLICATION_LABEL);
        let turn = |text: String| {
            let (generation, since) = text.split_once(' ')?;
            Some((generation.parse().ok()?, since.parse().ok()?))
        };
        Self {
            uid: metadata.uid.unwrap_or_default(),
            application: notes
                .remove(resources::APPLICATION_ANNOTATION)
                .or(label)
                .unwrap_or_default(),
            application_uid: notes.remove(resources::UID_ANNOTATION).unwrap_or_default(),
            node: notes.remove(resources::NODE_ANNOTATION).unwrap_or_default(),
            deleted: metadata.deletion_timestamp.map(|time| time.0),
            turn: notes.remove(resources::TURN_ANNOTATION).and_then(turn),
            load: read(&data["status"]["appLoadStatus"]),
            running_generation: read(&data["status"]["runningGeneration"]),
            update_count: read(&data["status"]["updateCount"]),
            reported: Reported::of(&data["status"]),
        }
    }
}

impl State {
    /// When the node was told to take this generation.
    pub fn turn_for(&self, generation: i64) -> Option<Timestamp> {
        self.turn.filter(|(given, _)| *given == generation).map(|(_, since)| since)
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Node {
    pub labels: Labels,
    /// A cordon is one of them.
    pub taints: Vec<Taint>,
    /// Its kubelet is not ready, or has stopped reporting.
    pub is_dead: bool,
    pub kernel: String,
    /// The boot in which it reported that kernel.
    pub boot: String,
    pub internal_addresses: Vec<IpAddr>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

impl Slim for Node {
    fn of(Object { metadata, data }: Object) -> Self {
        let (spec, status) = (&data["spec"], &data["status"]);
        let mut taints: Vec<Taint> = read(&spec["taints"]);
        let (key, effect) = ("node.kubernetes.io/unschedulable".into(), "NoSchedule".into());
        let cordon = Taint { key, effect, value: String::new() };
        if spec["unschedulable"] == true && !taints.contains(&cordon) {
            taints.push(cordon);
        }
        let internal = items(&status["addresses"]).filter(|it| it["type"] == "InternalIP");
        Self {
            labels: metadata.labels.unwrap_or_default(),
            taints,
            is_dead: condition(status, "Ready").is_some_and(|ready| ready != "True"),
            kernel: read(&status["nodeInfo"]["kernelVersion"]),
            boot: read(&status["nodeInfo"]["bootID"]),
            internal_addresses: internal.filter_map(|it| read(&it["address"])).collect(),
        }
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Pod {
    pub uid: String,
    /// If it mirrors a static pod: the UID by which the kubelet knows that.
    pub static_uid: Option<String>,
    pub labels: Labels,
    pub uses_host_network: bool,
    /// It has a sandbox, and is not on its way out.
    pub is_up: bool,
    pub has_ended: bool,
    /// The names and ids of those that run.
    pub containers: Vec<(String, String)>,
}

impl Slim for Pod {
    fn of(Object { metadata, data }: Object) -> Self {
        let status = &data["status"];
        let has_sandbox = condition(status, "PodReadyToStartContainers")
            .map_or(status["podIP"].is_string(), |ready| ready == "True");
        let containers =
            ["initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses"]
                .into_iter()
                .flat_map(|list| items(&status[list]))
                .filter(|container| container["state"]["running"].is_object())
                .filter_map(|container| {
                    let (_, id) = container["containerID"].as_str()?.split_once("://")?;
                    Some((read(&container["name"]), id.to_owned()))
                });
        Self {
            uid: metadata.uid.unwrap_or_default(),
            static_uid: metadata
                .annotations
                .unwrap_or_default()
                .remove("kubernetes.io/config.mirror"),
            labels: metadata.labels.unwrap_or_default(),
            uses_host_network: data["spec"]["hostNetwork"] == true,
            is_up: has_sandbox && metadata.deletion_timestamp.is_none(),
            has_ended: matches!(status["phase"].as_str(), Some("Succeeded" | "Failed")),
            containers: containers.collect(),
        }
    }
}

impl Pod {
    /// The UID that its cgroup is named after.
    pub fn uid_on_node(&self) -> &str {
        // One odd annotation must not spoil the drop-in for other pods.
        let is_uid = |uid: &&String| {
            (1..=64).contains(&uid.len())
                && uid.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
        };
        self.static_uid.as_ref().filter(is_uid).unwrap_or(&self.uid)
    }
}

impl Slim for () {
    fn of(_: Object) {}
}

/// The namespaces that an administrator has labelled for applications.
#[derive(Default)]
pub struct Tenants(pub Cache<()>);

impl Tenants {
    pub async fn follow(&self, cluster: &Cluster, changed: impl Fn(&str)) {
        let labelled = Config::default().labels(&format!("{}={}", TENANT_LABEL.0, TENANT_LABEL.1));
        self.0
            .follow(cluster.all::<Namespace>(None), labelled, |key, _, _| changed(&key.name))
            .await;
    }

    /// Says why this application may not run.
    pub fn admit(&self, application: &Key) -> Result<(), String> {
        let (label, value) = TENANT_LABEL;
        match &application.namespace {
            Some(namespace) if self.0.get(&Key::new(None, namespace)).is_none() => Err(format!(
                "namespace {namespace} lacks the label {label}={value}\n  \
                 an administrator may add it: kubectl label namespace {namespace} {label}={value}"
            )),
            _ => Ok(()),
        }
    }
}
