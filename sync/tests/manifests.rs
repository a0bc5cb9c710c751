//! What is committed is what the types give. `BPFAPP_REGENERATE=1` rewrites it.

use std::{env, fs, path::Path, process::Command};

fn print(arguments: &[&str]) -> std::process::Output {
    Command::new(env!("CARGO_BIN_EXE_bpfapp-sync"))
        .arg("manifests")
        .args(arguments)
        .output()
        .unwrap()
}

#[test]
fn the_committed_manifests_are_those_that_are_printed() {
    let all = String::from_utf8(print(&[]).stdout).unwrap();
    let documents = all.split("---\n").skip(1).map(|document| format!("---\n{document}"));
    let (definitions, rest): (Vec<_>, Vec<_>) =
        documents.partition(|it| it.contains("\nkind: CustomResourceDefinition\n"));
    let (definitions, rest) = (definitions.concat(), rest.concat());
    assert_eq!(print(&["--without-crds"]).stdout, rest.as_bytes());
    for (name, text) in [("crds.yaml", definitions), ("install.yaml", rest)] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../dist/kubernetes").join(name);
        let text = format!("# Generated from `bpfapp-sync manifests`.\n{text}");
        if env::var_os("BPFAPP_REGENERATE").is_some() {
            fs::write(&path, &text).unwrap();
        }
        let remedy = "run: BPFAPP_REGENERATE=1 scripts/test unit the_committed_manifests";
        assert!(fs::read_to_string(path).unwrap() == text, "{name} is out of date\n  {remedy}");
    }
}

#[test]
fn a_namespace_that_could_not_exist_is_refused() {
    let refused = print(&["--namespace", "a' || true"]);
    assert_eq!((refused.status.code(), refused.stdout.len()), (Some(2), 0));
}
