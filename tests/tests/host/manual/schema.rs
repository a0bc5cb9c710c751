//! The JSON schema of drop-ins, under a validator that is not ours.

use std::{env, fs, process::Command};

use bpfapp_api::schema;
use bpfapp_tests::{Rig, Running, files, paths};
use serde_json::Value;

use super::{Page, assert_none, drop_ins, manifests::parts_of};

#[test]
fn the_reference_is_what_the_client_prints() {
    let printed = Rig::without_daemon().ctl("schema").succeeds().stdout;
    let file = paths::work_tree().join("docs/drop-in.schema.json");
    if env::var_os("BPFAPP_REGENERATE").is_some() {
        fs::write(&file, &printed).unwrap();
    }
    let remedy = "run: BPFAPP_REGENERATE=1 scripts/test host the_reference";
    assert!(fs::read_to_string(file).unwrap() == printed, "the schema has changed; {remedy}");
}

#[test]
fn every_key_is_described_and_is_in_the_manual() {
    let spans = Page::all().into_iter().flat_map(|page| page.spans).map(|(_, span)| span);
    let spans = Vec::from_iter(spans).join(" ");
    let words = Vec::from_iter(spans.split(|it: char| !it.is_alphanumeric() && it != '_'));
    let schema = schema();
    let keys = keys_in(&schema);
    assert!(keys.iter().any(|(key, _)| *key == "proceed_on"));
    for (key, property) in keys {
        assert!(property["description"].is_string(), "api/src/schema.rs does not describe {key}");
        assert!(words.contains(&key), "the manual does not mention {key}");
    }
}

#[test]
fn every_example_passes() {
    let folder = paths::work_tree().join("examples");
    let files = files::list(&folder).into_iter().filter(|name| name.ends_with(".toml"));
    let read = |name| (format!("examples/{name}"), fs::read_to_string(folder.join(name)).unwrap());
    let mut examples: Vec<(String, String)> = files.map(read).collect();
    for page in Page::all() {
        let blocks = page.blocks.iter().filter(|block| drop_ins::is_drop_in(block));
        examples.extend(blocks.map(|it| (format!("{}:{}", page.name, it.line), it.text.clone())));
    }
    let (places, texts): (Vec<_>, Vec<_>) = examples.into_iter().unzip();
    let refused = places.into_iter().zip(drop_ins_pass(&texts)).filter(|(_, passes)| !passes);
    assert_none(&Vec::from_iter(
        refused.map(|(place, _)| format!("{place}: the schema refuses it")),
    ));
}

#[test]
fn a_mistake_fails_and_its_correction_passes() {
    let link = |keys| format!("programs.p.links = [{{ {keys} }}]");
    let pairs: &[(String, String)] = &[
        ("enabled = false".into(), "enable = false".into()),
        ("enable = 'no'".into(), "enable = true".into()),
        ("bytecode.url = 'example.com/a'".into(), "bytecode.image = 'example.com/a'".into()),
        ("bytecode.pull = 'sometimes'".into(), "bytecode.pull = 'never'".into()),
        ("bytecode.sha256 = 'abc'".into(), format!("bytecode.sha256 = '{}'", "a".repeat(64))),
        (
            "bytecode.kernels = [{ path = 'a' }]".into(),
            "bytecode.kernels = [{ release = '6', path = 'a' }]".into(),
        ),
        ("programs = ['p']".into(), "[programs.p]".into()),
        ("programs.p.interface = 'a'".into(), "programs.p.links.interface = 'a'".into()),
        (link("iface = 'a'"), link("interface = ['a', 'b']")),
        (link("interface = 'a', priority = '5'"), link("interface = 'a', priority = -5")),
        (link("interface = 'a', direction = 'in'"), link("interface = 'a', direction = 'ingress'")),
        (link("proceed_on = ['accept']"), link("proceed_on = ['pass']")),
        (link("mode = 'native', direction = 'egress'"), link("mode = 'native', optional = true")),
        (link("interface = 'a', function = 'f'"), link("target = 'a', function = 'f'")),
        (link("pid = 0"), link("")),
        ("maps.m.size = 1".into(), "maps.m.max_entries = 1".into()),
        ("maps.m.on_change = 'keep'".into(), "maps.m.on_change = 'copy'".into()),
        (
            "maps.m.entries = [{ value = 1 }]".into(),
            "maps.m.entries = [{ key = { a = 1 } }]".into(),
        ),
        ("maps.m.log = { rate = 0 }".into(), "maps.m.log = { rate = 1 }".into()),
        ("maps.m.metric = { name = 'a' }".into(), "maps.m.metric = { type = 'gauge' }".into()),
    ];
    let texts =
        Vec::from_iter(pairs.iter().flat_map(|(wrong, right)| [wrong.clone(), right.clone()]));
    for (pair, verdicts) in pairs.iter().zip(drop_ins_pass(&texts).chunks(2)) {
        assert_eq!(verdicts, [false, true], "{pair:?}");
    }
}

fn keys_in(schema: &Value) -> Vec<(&str, &Value)> {
    let tables = parts_of(schema).into_iter().filter_map(|part| part["properties"].as_object());
    tables.flatten().map(|(key, property)| (key.as_str(), property)).collect()
}

fn drop_ins_pass(texts: &[String]) -> Vec<bool> {
    let documents = texts.iter().map(|text| toml::from_str(text).unwrap());
    passes(&Rig::without_daemon(), &schema(), &Vec::from_iter(documents))
}

/// The validator's verdict on each document. It checks the schema itself too.
pub fn passes(rig: &Rig, schema: &Value, documents: &[Value]) -> Vec<bool> {
    rig.write_scratch("schema", schema);
    let mut validator = Command::new("/usr/bin/python3");
    validator.args(["-m", "jsonschema", "--output=pretty", "schema"]).current_dir(rig.scratch(""));
    for (number, document) in documents.iter().enumerate() {
        rig.write_scratch(&number.to_string(), document);
        validator.arg(format!("--instance={number}"));
    }
    let outcome = Running::start(&mut validator).finish();
    let verdict = |number| {
        let passed = outcome.stdout.contains(&format!("[SUCCESS]===({number})"));
        let failed = outcome.stderr.contains(&format!("[ValidationError]===({number})"));
        assert!(passed != failed, "no verdict: {outcome}");
        passed
    };
    (0..documents.len()).map(verdict).collect()
}
