//! All nodes share one account, so RBAC cannot keep one from another's States. A pod's token also
//! names its node, and this policy reads that.

use serde_json::{Value, json};

use super::{NODE_ACCOUNT, object};
use crate::resources::{GROUP, NODE_ANNOTATION, Scope};

const VERSION: &str = "admissionregistration.k8s.io/v1";
const NAME: &str = "bpfapp-own-states";

pub fn all(namespace: &str) -> Vec<Value> {
    let states = Scope::BOTH.map(|scope| scope.states().plural);
    let resources: Vec<_> =
        states.iter().flat_map(|kind| [kind.clone(), format!("{kind}/status")]).collect();
    let is_own = |state: &str| {
        format!(
            "({state} == null || ({state}.metadata.?annotations[?'{NODE_ANNOTATION}'].orValue('') == variables.node \
             && {state}.?status.?node.orValue(variables.node) == variables.node))"
        )
    };
    let policy = json!({ "spec": {
        "failurePolicy": "Fail",
        "matchConstraints": { "resourceRules": [{
            "apiGroups": [GROUP], "apiVersions": ["*"], "resources": resources,
            "operations": ["CREATE", "UPDATE", "DELETE"],
        }]},
        "matchConditions": [{
            "name": "by-a-node",
            "expression": format!("request.userInfo.username == 'system:serviceaccount:{namespace}:{NODE_ACCOUNT}'"),
        }],
        "variables": [{
            "name": "node",
            "expression": "request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')",
        }],
        "validations": [
            {
                "expression": "variables.node != ''",
                "message": "the token names no node: use one that is bound to a pod or to a Node",
                "reason": "Forbidden",
            },
            {
                "expression": format!("{} && {}", is_own("object"), is_own("oldObject")),
                "message": "a node may write only its own States",
                "reason": "Forbidden",
            },
        ],
    }});
    let binding = json!({ "spec": { "policyName": NAME, "validationActions": ["Deny"] } });
    vec![
        object(VERSION, "ValidatingAdmissionPolicy", None, NAME, policy),
        object(VERSION, "ValidatingAdmissionPolicyBinding", None, NAME, binding),
    ]
}
