//! The CRDs, generated from the types.

use bpfapp_api::Digest;
use kube::api::ApiResource;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Value, json};

use super::{
    GROUP, OURS, Scope, VERSION,
    spec::Spec,
    status::{ApplicationStatus, StateStatus},
};

/// The annotation that tells one release's definition from another's.
pub const DIGEST_ANNOTATION: &str = "bpfapp.org/digest";

pub fn all() -> Vec<Value> {
    let status = column("Status", "string", ".status.conditions[0].reason");
    let age = column("Age", "date", ".metadata.creationTimestamp");
    let count =
        |name: &str| column(name, "integer", &format!(".status.nodes.{}", name.to_lowercase()));
    let [selected, ready, failed, skipped] = ["Selected", "Ready", "Failed", "Skipped"].map(count);
    let application = json!({
        "description": "eBPF programs, and where the selected nodes attach them.",
        "required": ["spec"],
        "properties": { "spec": schema::<Spec>(), "status": schema::<ApplicationStatus>() },
    });
    let state = json!({
        "description": "What one node runs of one application.",
        "properties": { "status": schema::<StateStatus>() },
    });
    let node = column("Node", "string", ".status.node");
    let load = column("Load", "string", ".status.appLoadStatus");
    let of_scope = |scope: Scope| {
        let counts = [&status, &selected, &ready, &failed, &skipped, &age];
        [
            definition(scope, &scope.applications(), application.clone(), &counts),
            definition(scope, &scope.states(), state.clone(), &[&node, &status, &load, &age]),
        ]
    };
    Scope::BOTH.into_iter().flat_map(of_scope).collect()
}

pub fn name_of(resource: &ApiResource) -> String {
    format!("{}.{GROUP}", resource.plural)
}

fn column(name: &str, kind: &str, path: &str) -> Value {
    json!({ "name": name, "type": kind, "jsonPath": path })
}

fn definition(scope: Scope, resource: &ApiResource, mut root: Value, columns: &[&Value]) -> Value {
    root["type"] = "object".into();
    let ApiResource { kind, plural, .. } = resource;
    let spec = json!({
        "group": GROUP,
        "scope": format!("{scope:?}"),
        "names": { "kind": kind, "plural": plural, "singular": kind.to_lowercase() },
        "versions": [{
            "name": VERSION, "served": true, "storage": true, "subresources": { "status": {} },
            "additionalPrinterColumns": columns, "schema": { "openAPIV3Schema": root },
        }],
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": name_of(resource),
            "labels": { OURS.0: OURS.1 },
            "annotations": { DIGEST_ANNOTATION: Digest::of(spec.to_string().as_bytes()).short() },
        },
        "spec": spec,
    })
}

fn schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|it| it.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    make_structural(&mut schema);
    schema
}

/// Leaves what the API server takes. It drops nulls, and defaults are in the code, so that an
/// object means the same under either project's CRDs.
fn make_structural(schema: &mut Value) {
    const ANYTHING: &str = "x-kubernetes-preserve-unknown-fields";
    if !schema.is_object() {
        *schema = json!({});
    }
    let Value::Object(keys) = schema else { return };
    keys.retain(|key, _| !matches!(key.as_str(), "$schema" | "title" | "default"));
    // An optional value with no single type.
    if let Some(Value::Array(mut choices)) = keys.remove("anyOf")
        && let Value::Object(first) = choices.swap_remove(0)
    {
        for (key, value) in first {
            keys.entry(key).or_insert(value);
        }
    }
    if let Some(Value::Array(types)) = keys.get("type").cloned() {
        keys["type"] = types[0].clone();
    }
    if let Some(Value::Array(choices)) = keys.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(Value::String(text)) = keys.get_mut("description") {
        *text = text.replace('\n', " ");
    }
    let is_open = keys.contains_key("properties") && keys.remove("additionalProperties").is_some();
    if is_open || !(keys.contains_key("type") || keys.contains_key("x-kubernetes-int-or-string")) {
        keys.insert(ANYTHING.into(), true.into());
    }
    for (key, value) in keys {
        match (key.as_str(), value) {
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(make_structural),
            ("items" | "additionalProperties", inner) => make_structural(inner),
            _ => {}
        }
    }
}
