//! YAML blocks, which reach no cluster.

use std::{fs, process::Command};

use bpfapp_tests::{Rig, Running, files, paths};
use serde_json::{Value, json};

use super::{Verdict, schema::passes};

/// Each document is an application or a part of one, by our CRDs. Or else it has the keys of a part
/// of `examples/kubernetes`, which the tests with a cluster apply.
pub fn check(rig: &Rig, text: &str) -> Verdict {
    let mut documents = parse(rig, text)?;
    let verdicts = passes(rig, &any_part_of_an_application(rig), &documents);
    let mut verdicts = verdicts.into_iter();
    documents.retain(|_| verdicts.next() == Some(false));
    if documents.is_empty() {
        return Ok(());
    }
    let folder = paths::work_tree().join("examples/kubernetes");
    let examples = files::list(&folder).into_iter().filter(|name| name.ends_with(".yaml"));
    let examples = examples.map(|name| fs::read_to_string(folder.join(name)).unwrap());
    let examples = parse(rig, &Vec::from_iter(examples).join("\n---\n")).unwrap();
    let mut others = examples.iter().filter(|it| it["apiVersion"] != "bpfman.io/v1alpha1");
    let parts = Vec::from_iter(others.by_ref().flat_map(parts_of));
    match documents.iter().find(|it| !parts.iter().any(|part| has_keys_of(part, it))) {
        Some(document) => Err(format!("neither the CRDs nor an example has room for {document}")),
        None => Ok(()),
    }
}

fn parse(rig: &Rig, text: &str) -> Result<Vec<Value>, String> {
    const TO_JSON: &str = "import json, yaml; print(json.dumps(list(filter(None, yaml.safe_load_all(open('yaml'))))))";
    rig.write_scratch("yaml", text);
    let mut python = Command::new("/usr/bin/python3");
    let outcome =
        Running::start(python.args(["-c", TO_JSON]).current_dir(rig.scratch(""))).finish();
    serde_json::from_str(&outcome.stdout).map_err(|_| outcome.stderr)
}

fn any_part_of_an_application(rig: &Rig) -> Value {
    static SCHEMA: std::sync::OnceLock<Value> = std::sync::OnceLock::new();
    let make = || {
        let printed = Running::start(Command::new(paths::program("bpfapp-sync")).arg("manifests"));
        let objects = parse(rig, &printed.finish().succeeds().stdout).unwrap();
        let is_ours = |it: &&Value| it["spec"]["names"]["kind"] == "ClusterBpfApplication";
        let definition = objects.iter().find(is_ours).unwrap();
        let mut root = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"].clone();
        root["properties"]["apiVersion"] = json!({ "const": "bpfman.io/v1alpha1" });
        root["properties"]["kind"] = json!({ "enum": ["ClusterBpfApplication", "BpfApplication"] });
        root["properties"]["metadata"] = json!({});
        close(&mut root);
        let tables = parts_of(&root).into_iter().filter(|it| it["additionalProperties"] == false);
        json!({ "anyOf": Vec::from_iter(tables) })
    };
    SCHEMA.get_or_init(make).clone()
}

/// Makes unknown fields errors, as kubectl does, and lets an excerpt leave out required ones.
fn close(schema: &mut Value) {
    let Value::Object(keywords) = schema else { return };
    keywords.retain(|keyword, value| keyword != "required" || !value.is_array());
    if keywords.contains_key("properties")
        && !keywords.contains_key("x-kubernetes-preserve-unknown-fields")
    {
        keywords.insert("additionalProperties".into(), false.into());
    }
    keywords.values_mut().for_each(close);
}

/// The value, and all that is in it.
pub fn parts_of(value: &Value) -> Vec<&Value> {
    let members = value.as_object().into_iter().flat_map(|it| it.values());
    let below = members.chain(value.as_array().into_iter().flatten()).flat_map(parts_of);
    below.chain([value]).collect()
}

fn has_keys_of(example: &Value, excerpt: &Value) -> bool {
    match (example, excerpt) {
        (Value::Object(example), Value::Object(excerpt)) => excerpt
            .iter()
            .all(|(key, value)| example.get(key).is_some_and(|it| has_keys_of(it, value))),
        (Value::Array(example), Value::Array(excerpt)) => {
            excerpt.iter().all(|item| example.iter().any(|it| has_keys_of(it, item)))
        }
        _ => std::mem::discriminant(example) == std::mem::discriminant(excerpt),
    }
}
