//! Which taints keep an application from a node that does not run it yet.

use crate::{
    cluster::{Node, Taint},
    resources::spec::{Spec, Toleration},
};

/// A control plane runs bpfman-operator's applications too, and pressure is about pods.
const ALWAYS_TOLERATED: [&str; 5] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/pid-pressure",
];

/// The first taint of `node` that `spec` does not tolerate.
pub fn gate<'a>(spec: &Spec, node: &'a Node) -> Option<&'a Taint> {
    node.taints.iter().find(|taint| {
        taint.effect != "PreferNoSchedule"
            && !ALWAYS_TOLERATED.contains(&&*taint.key)
            && !spec.tolerations.iter().any(|toleration| tolerates(toleration, taint))
    })
}

fn tolerates(Toleration { key, operator, value, effect }: &Toleration, taint: &Taint) -> bool {
    (effect.is_empty() || *effect == taint.effect)
        && match operator.as_str() {
            "Exists" => key.is_empty() || *key == taint.key,
            _ => *key == taint.key && *value == taint.value,
        }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_toleration_means_what_it_does_in_a_pod() {
        let taint = json!({ "key": "team", "value": "a", "effect": "NoSchedule" });
        for (toleration, expected) in [
            (json!({ "operator": "Exists" }), true),
            (json!({ "key": "team", "operator": "Exists" }), true),
            (json!({ "key": "team", "value": "a", "effect": "NoSchedule" }), true),
            (json!({ "key": "team", "value": "b" }), false),
            (json!({ "key": "team" }), false),
            (json!({ "key": "other", "operator": "Exists" }), false),
            (json!({ "operator": "Exists", "effect": "NoExecute" }), false),
        ] {
            let (parsed, taint) = (from_value(toleration.clone()), from_value(taint.clone()));
            assert_eq!(tolerates(&parsed.unwrap(), &taint.unwrap()), expected, "{toleration}");
        }
    }
}
