//! Who may do what.

use kube::api::ApiResource;
use serde_json::{Value, json};

use super::{CONTROLLER, GRANT, NODE_ACCOUNT, object};
use crate::resources::{GROUP, Scope, definitions};

const RBAC: &str = "rbac.authorization.k8s.io";
const FOLLOW: &[&str] = &["list", "watch"];
const READ: &[&str] = &["get", "list", "watch"];

fn rule(group: &str, resources: &[impl AsRef<str>], verbs: &[&str]) -> Value {
    let resources: Vec<_> = resources.iter().map(AsRef::as_ref).collect();
    json!({ "apiGroups": [group], "resources": resources, "verbs": verbs })
}

fn only(names: &[impl serde::Serialize], mut rule: Value) -> Value {
    rule["resourceNames"] = json!(names);
    rule
}

/// A rule for the cluster's and the namespaced kind.
fn ours(resource: fn(Scope) -> ApiResource, subresource: &str, verbs: &[&str]) -> Value {
    rule(GROUP, &Scope::BOTH.map(|scope| resource(scope).plural + subresource), verbs)
}

fn rbac(kind: &str, namespace: Option<&str>, name: &str, body: Value) -> Value {
    let prefix = if namespace.is_none() { "Cluster" } else { "" };
    object(&format!("{RBAC}/v1"), &format!("{prefix}{kind}"), namespace, name, body)
}

/// A role of the account's name, and its binding; with `within`, for that namespace only.
fn grant(namespace: &str, account: &str, within: Option<&str>, rules: &[Value]) -> Vec<Value> {
    let role = rbac("Role", within, account, json!({ "rules": rules }));
    let binding = json!({
        "roleRef": { "apiGroup": RBAC, "kind": role["kind"], "name": account },
        "subjects": [{ "kind": "ServiceAccount", "namespace": namespace, "name": account }],
    });
    vec![role, rbac("RoleBinding", within, account, binding)]
}

pub fn all(namespace: &str) -> Vec<Value> {
    let node = [
        ours(Scope::applications, "", FOLLOW),
        ours(Scope::states, "", &["get", "list", "watch", "create", "patch", "delete"]),
        ours(Scope::states, "/status", &["patch"]),
        rule("", &["nodes", "pods", "namespaces"], FOLLOW),
        rule("", &["events"], &["create"]),
    ];
    let kinds = Scope::BOTH.into_iter().flat_map(|scope| [scope.applications(), scope.states()]);
    let definitions: Vec<_> = kinds.map(|kind| definitions::name_of(&kind)).collect();
    let controller = [
        ours(Scope::applications, "", &["list", "watch", "patch"]),
        ours(Scope::applications, "/status", &["patch"]),
        ours(Scope::states, "", &["list", "watch", "patch", "delete"]),
        rule("", &["nodes", "namespaces"], FOLLOW),
        rule("", &["events"], &["create"]),
        only(
            &definitions,
            rule(
                "apiextensions.k8s.io",
                &["customresourcedefinitions"],
                &["get", "create", "patch"],
            ),
        ),
        only(
            &[GRANT],
            rule(RBAC, &["roles", "rolebindings"], &["list", "watch", "create", "patch", "delete"]),
        ),
        // It reads none, but nobody may grant what they lack.
        rule("", &["configmaps", "secrets"], FOLLOW),
    ];
    let leases = |verbs| rule("coordination.k8s.io", &["leases"], verbs);
    let election = [leases(&["create"]), only(&[CONTROLLER], leases(&["get", "patch"]))];
    let account = |name| object("v1", "ServiceAccount", Some(namespace), name, json!({}));
    [
        vec![account(NODE_ACCOUNT), account(CONTROLLER)],
        grant(namespace, NODE_ACCOUNT, None, &node),
        grant(namespace, CONTROLLER, None, &controller),
        grant(namespace, CONTROLLER, Some(namespace), &election),
        Scope::BOTH.into_iter().flat_map(for_people).collect(),
    ]
    .concat()
}

/// Roles for an administrator to bind. None is part of `edit`: to load a program is to be root.
fn for_people(scope: Scope) -> [Value; 2] {
    let (applications, states) = (scope.applications(), scope.states());
    let view = rule(GROUP, &[&applications.plural, &states.plural], READ);
    let edit = rule(GROUP, &[&applications.plural], &["create", "update", "patch", "delete"]);
    let name = |role| format!("bpfapp-{}-{role}", applications.kind.to_lowercase());
    [
        rbac("Role", None, &name("viewer"), json!({ "rules": [view] })),
        rbac("Role", None, &name("editor"), json!({ "rules": [view, edit] })),
    ]
}
