//! One link for each pod or container that a selector matches.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Link;
use crate::{cluster::Pod, names::Key, resources::links};

/// This node's.
pub type Pods = [(Key, Arc<Pod>)];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Guests {
    Networks(links::Pods),
    Cgroups(links::Pods),
    Containers(links::Containers),
}

impl Guests {
    pub(super) fn namespace_mut(&mut self) -> &mut String {
        let (Self::Networks(pods)
        | Self::Cgroups(pods)
        | Self::Containers(links::Containers { pods, .. })) = self;
        &mut pods.namespace
    }

    pub fn selects(&self, key: &Key, pod: &Pod) -> bool {
        let (Self::Networks(pods)
        | Self::Cgroups(pods)
        | Self::Containers(links::Containers { pods, .. })) = self;
        (pods.namespace.is_empty() || key.namespace.as_ref() == Some(&pods.namespace))
            && pods.pods.matches(&pod.labels)
            && !pod.has_ended
    }
}

/// Whoever may make a pod may also say that it mirrors any other.
pub(super) fn is_barred(application: &Key, pod: &Pod) -> bool {
    application.namespace.is_some() && (pod.uses_host_network || pod.static_uid.is_some())
}

pub(super) fn expand(link: &Link, application: &Key, pods: &Pods) -> Vec<Value> {
    let Some(guests) = &link.guests else { return vec![link.keys.clone()] };
    let selected =
        pods.iter().filter(|(key, pod)| guests.selects(key, pod) && !is_barred(application, pod));
    let links_of = |pod: &Pod| {
        // A pod is named before it has a sandbox, so that the daemon attaches as soon as it does.
        let within = |key: &str, id: &str| {
            let mut keys = link.keys.clone();
            keys[key] = id.into();
            if !pod.is_up {
                keys["optional"] = true.into();
            }
            keys
        };
        match guests {
            Guests::Networks(_) if pod.uses_host_network => vec![link.keys.clone()],
            Guests::Networks(_) | Guests::Cgroups(_) => {
                vec![within("pod", pod.uid_on_node())]
            }
            Guests::Containers(links::Containers { container_names: names, .. }) => {
                (pod.containers.iter())
                    .filter(|(name, _)| names.is_empty() || names.contains(name))
                    .map(|(_, id)| within("container", id))
                    .collect()
            }
        }
    };
    selected.flat_map(|(_, pod)| links_of(pod)).collect()
}
