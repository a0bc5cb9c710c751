//! Merging and validating drop-ins, against the example objects.

use std::path::{Path, PathBuf};

use bpfapp_api::{
    Application, Bytecode, Definition, Fault, Fragment, Name, Place, Release, Source, Target, bus,
    file::unguarded,
};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

fn example(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../target/ebpf/{name}.bpf.o"))
}

fn merge(texts: &[&str]) -> Result<Definition, Fault> {
    let parse = |(at, text): (usize, &&str)| {
        Fragment::parse(&Path::new("/in").join(format!("{at}.toml")), text)
    };
    Definition::merge(&"app".parse().unwrap(), texts.iter().enumerate().map(parse).collect())
}

fn bind(object: &str, texts: &[&str]) -> Result<Application, Fault> {
    let main = format!("bytecode = {:?}\n{}", example(object), texts[0]);
    let definition = merge(&[&[main.as_str()], &texts[1..]].concat())?;
    let source = definition.source(&Release::new("6.1"))?.unwrap();
    let bytecode = Bytecode::read(&source, source.fixed_file().unwrap(), unguarded)?;
    Ok(Application::bind(&definition, &source, &bytecode, unguarded)?.application)
}

fn source(texts: &[&str], kernel: &str) -> Result<Option<Source>, Fault> {
    merge(texts)?.source(&Release::new(kernel))
}

fn interfaces(keys: &str) -> bpfapp_api::Interfaces {
    let application =
        bind("firewall", &[&format!("programs.firewall.links = [{{ {keys} }}]")]).unwrap();
    match &application.programs["firewall"].links[0].target {
        Target::Network(link) => link.interfaces.clone(),
        other => panic!("not a network link: {other}"),
    }
}

#[test]
fn an_error_names_the_override_that_set_the_value() {
    let fault = bind("firewall", &["[programs.firewall]", "\n[programs.firewal]"]).unwrap_err();
    assert_eq!(
        fault.message,
        "/in/1.toml:2: no program \"firewal\" in firewall.bpf.o\n  it has: firewall (xdp)"
    );
}

#[test]
fn a_relative_path_starts_at_the_file_that_set_it() {
    let over = Fragment::parse(Path::new("/b/app.d/1.toml"), "bytecode = './x/new.o'");
    let main = Fragment::parse(Path::new("/a/app.toml"), "bytecode = { path = 'old.o' }");
    let definition = Definition::merge(&"app".parse().unwrap(), vec![main, over]).unwrap();
    let source = definition.source(&Release::new("6.1")).unwrap().unwrap();
    assert_eq!(source.place, Place::File("/b/app.d/x/new.o".into()));
}

#[test]
fn a_global_named_hex_merges_like_any_other_and_raw_bytes_are_replaced_whole() {
    let texts =
        ["globals = { port = 80, rule = { a = 1 } }", "globals.hex = 1", "globals.rule.hex = '00'"];
    let merged: toml::Table = merge(&texts).unwrap().to_annotated_toml().parse().unwrap();
    assert_eq!(merged, "globals = { port = 80, hex = 1, rule = { hex = '00' } }".parse().unwrap());
}

#[test]
fn an_override_replaces_all_of_bytecode() {
    let pinned = format!("bytecode = {{ path = 'a.o', sha256 = '{}' }}", "0".repeat(64));
    let source = source(&[&pinned, "bytecode.image = 'example.com/a'"], "6.1").unwrap().unwrap();
    assert_eq!(source.image().unwrap().reference.to_string(), "example.com/a:latest");
    assert_eq!(source.sha256, None);
}

#[test]
fn a_path_is_expanded_only_beside_kernels() {
    let path = |text| source(&[text], "6.1.0-rc2+x+").unwrap().unwrap().place;
    assert_eq!(path("bytecode = '${KERNEL_X}'"), Place::File("/in/${KERNEL_X}".into()));
    assert_eq!(
        path(
            "bytecode.kernels = [{ release = '6.1.0-rc2+x', path = '${KERNEL_VERSION}/${KERNEL_XYZ}$.${KERNEL_Z}' }]"
        ),
        Place::File("/in/6.1.0-rc2_x/6.1.0$.0".into())
    );
}

#[test]
fn a_name_for_other_kernels_need_not_be_valid_on_this_one() {
    let text = "bytecode = { path = 'a.o', kernels = [{ release = '/^5/', image = 'example.com/${KERNEL_VERSION}' }] }";
    assert_eq!(
        source(&[text], "6.6.1-MANJARO").unwrap().unwrap().place,
        Place::File("/in/a.o".into())
    );
}

#[test]
fn a_fault_in_bytecode_is_found_whatever_the_kernel() {
    let first = "{ release = '6.1', path = 'a.o' }";
    for (keys, cause) in [
        ("path = 'a.o', image = 'example.com/a'".into(), "not both"),
        ("image = 'example.com/a', pull = 'sometimes'".into(), "pull must be one of"),
        ("path = 'a.o', sha256 = 'abc'".into(), "64 hexadecimal"),
        ("path = 'a.o', unmatched = 'skip'".into(), "without kernels"),
        ("pull = 'never'".into(), "no bytecode is named"),
        (format!("kernels = [{first}], sha256 = '{}'", "0".repeat(64)), "pins nothing"),
        (format!("kernels = [{first}, {{ path = 'b.o' }}]"), "has no release"),
        (format!("kernels = [{first}, {{ release = '7' }}]"), "has no path or image"),
        (format!("kernels = [{first}, {{ release = '7.*', path = 'b.o' }}]"), "between slashes"),
        (format!("kernels = [{first}, {{ release = '/(/', path = 'b.o' }}]"), "invalid regex"),
        (format!("kernels = [{first}, {{ release = 7.1, path = 'b.o' }}]"), "text in quotes"),
        (format!("kernels = [{first}], path = '${{KERNEL}}.o'"), "unknown variable"),
        (format!("kernels = [{}]", [first; 1025].join(",")), "at most 1024"),
    ] {
        let fault = source(&[&format!("bytecode = {{ {keys} }}")], "6.1").unwrap_err();
        assert!(
            fault.message.starts_with("/in/0.toml:1: ") && fault.message.contains(cause),
            "{fault}"
        );
    }
}

#[test]
fn a_relocated_file_keeps_its_lines_and_its_targets() {
    let text = "bytecode = 'a.o' # why\n[[programs.p.links]]\ntarget = 'bin/x'\nnetns = 'blue'\n";
    let fragment = Fragment::parse(Path::new("/src/app.toml"), text).unwrap();
    let source = fragment.source(&Release::new("6.1")).unwrap().unwrap();
    assert_eq!(
        fragment.relocate(text, Some((&source, "kept/\"a\".o"))),
        "bytecode = \"kept/\\\"a\\\".o\" # why\n[[programs.p.links]]\ntarget = \"/src/bin/x\"\nnetns = 'blue'\n"
    );
}

#[test]
fn each_name_must_exist_but_one_pattern_is_enough() {
    let list = interfaces("interface = ['wan0', 'wan1', 'eth*', '/^en/'], exclude = 'eth9'");
    assert!(list.matches("eth0") && list.matches("enp3s0") && !list.matches("eth9"));
    assert_eq!(list.missing(&[]), ["wan0", "wan1", "eth*,/^en/"]);
    assert_eq!(list.missing(&["wan1", "enp3s0"]), ["wan0"]);
    assert_eq!(interfaces("interface = 'eth0', exclude = '*'").missing(&[]), ["eth0"]);
}

#[test]
fn deep_nesting_is_refused() {
    for (open, close) in [("[", "]"), ("{a=", "}")] {
        let text = format!("globals.x = {}1{}", open.repeat(100_000), close.repeat(100_000));
        assert!(merge(&[&text]).unwrap_err().message.starts_with("/in/0.toml:1: invalid TOML"));
    }
    assert!(merge(&[&format!("globals{} = 1", ".a".repeat(100_000))]).is_err());
}

fn global_values() -> impl Strategy<Value = Vec<(String, String, i64)>> {
    vec(("[ab]", "[xy .\"\n]", any::<i64>()), 1..6)
}

fn as_toml(values: &[(String, String, i64)]) -> String {
    let mut globals = toml::Table::new();
    for (global, field, value) in values {
        let fields = globals.entry(global).or_insert(toml::Table::new().into());
        fields.as_table_mut().unwrap().insert(field.clone(), (*value).into());
    }
    toml::Table::from_iter([("globals".to_owned(), globals.into())]).to_string()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn merged_files_print_as_one_file_in_which_the_last_value_stands(files in vec(global_values(), 1..4)) {
        let texts: Vec<_> = files.iter().map(|values| as_toml(values)).collect();
        let merged = merge(&texts.iter().map(String::as_str).collect::<Vec<_>>()).unwrap();
        let printed: toml::Table = merged.to_annotated_toml().parse().unwrap();
        prop_assert_eq!(printed, as_toml(&files.concat()).parse().unwrap());
    }

    #[test]
    fn a_name_is_one_file_name_and_one_object_path(text in "[a-zA-Z0-9_@./ -]{0,70}") {
        if let Ok(name) = text.parse::<Name>() {
            let file = name.file_in(Path::new("/d"));
            prop_assert_eq!(file.parent(), Some(Path::new("/d")));
            prop_assert_eq!(Name::of_file(&file), Ok(name));
            let path = bus::application_path(&text);
            prop_assert!(zbus::ObjectPath::try_from(path.as_str()).is_ok());
            prop_assert_eq!(bus::application_name(&path), Some(text));
        }
    }

    #[test]
    fn a_damaged_file_is_accepted_or_refused_by_name(at in any::<prop::sample::Index>(), junk in ".{0,4}") {
        let mut text = String::from(
            "[globals]\ndrop_ipv4 = ['192.0.2.0/24']\n[programs.firewall]\n\
             links = [{ interface = 'eth*', priority = 50, proceed_on = ['pass'], netns = 'a' }]\n",
        );
        let at = at.index(text.len());
        text.replace_range(at..=at, &junk);
        if let Err(fault) = bind("firewall", &[&text]) {
            prop_assert!(fault.message.starts_with("/in/0.toml"), "{fault}");
        }
    }
}

#[test]
fn a_program_must_have_one_of_its_declared_types() {
    let typed = |types| bind("firewall", &[&format!("programs.firewall.type = {types}")]);
    assert!(typed("'xdp'").is_ok() && typed("['tc', 'xdp']").is_ok());
    let fault = typed("['tc', 'uprobe']").unwrap_err().message;
    assert!(
        fault.ends_with("program firewall has the type xdp\n  it may have: tc, uprobe"),
        "{fault}"
    );
    assert!(typed("'xpd'").unwrap_err().message.contains("xpd"));
}
