use std::os::unix::fs::symlink;

use bpfapp_api::{Application, Bytecode, Definition, Listing, Release, file::unguarded};
use bpfapp_object::Object;

use crate::{Ran, Root, closed_pipe, fixture};

fn bind(file: &std::path::Path) -> Application {
    let (name, listing) = Listing::of_file(file).unwrap();
    let definition = Definition::read(&name, &listing, unguarded).unwrap();
    let source = definition.source(&Release::new("6.1")).unwrap().unwrap();
    let bytecode = Bytecode::read(&source, source.fixed_file().unwrap(), unguarded).unwrap();
    Application::bind(&definition, &source, &bytecode, unguarded).unwrap().application
}

#[test]
fn check_reports_every_file_and_merges_overrides() {
    let root = Root::new();
    let drop_in = format!("bytecode = {:?}\n[programs.pass]\n", fixture(&root, "values"));
    for name in ["good.toml", "bad.toml"] {
        root.write(name, &drop_in);
    }
    root.write("bad.d/10.toml", "[globals]\nsmall = 256\n");
    assert_eq!(root.run(&["check", "good.toml"]).succeeds(), "good.toml: ok\n");

    let ran = root.run(&["check", "bad.toml", "absent.toml", "good.toml"]);
    ran.fails(1, "bad.d/10.toml:2: ");
    ran.fails(1, "give 0 to 255");
    ran.fails(1, "absent.toml: ");
    assert_eq!(ran.stdout, "good.toml: ok\n");
}

#[test]
fn init_shows_initial_values_that_can_be_uncommented() {
    let root = Root::new();
    let path = fixture(&root, "values");
    let starter = root.run(&["init", "tests/object/values.bpf.o"]).succeeds();
    assert!(starter.contains("# level = \"LOUD\"  # enum level\n"), "{starter}");
    assert!(starter.contains("\"10.0.0.1\" }]  # struct rule[2]\n"), "{starter}");
    root.write("elsewhere/app.toml", &starter);
    root.run(&["check", "elsewhere/app.toml"]).succeeds();

    let uncommented = starter.replace("\n# ", "\n");
    uncommented.parse::<toml::Table>().unwrap();
    root.write("app.toml", uncommented);
    let application = bind(&root.path("app.toml"));
    assert_eq!(application.links().count(), 1);
    let object = Object::parse(&std::fs::read(path).unwrap()).unwrap();
    for global in object.globals.iter().filter(|global| global.settable) {
        assert_eq!(
            application.globals[&global.name].bytes,
            object.initial_value(global),
            "{}",
            global.name
        );
    }
}

#[test]
fn init_links_only_programs_whose_sections_name_a_target() {
    let root = Root::new();
    let linked = |text: &str| {
        root.write("app.toml", text);
        let application = bind(&root.path("app.toml"));
        application.links().map(|(name, ..)| name).collect::<Vec<_>>().join(" ")
    };
    let starter = root.run(&["init", &fixture(&root, "sections")]).succeeds();
    assert_eq!(linked(&starter), "on_kill on_malloc");
    let uncommented = starter.replace("# links", "links").replace("# [programs", "[programs");
    assert_eq!(linked(&uncommented), "any_function any_library leaving on_kill on_malloc unplaced");
}

#[test]
fn init_handles_maps_and_huge_variables_and_refuses_other_files() {
    let root = Root::new();
    for (name, expected) in
        [("maps", "# [maps.sized]  # bloom_filter\n"), ("intricate", "too large to show")]
    {
        let starter = root.run(&["init", &fixture(&root, name)]).succeeds();
        assert!(starter.contains(expected), "{starter}");
        root.write("app.toml", starter);
        root.run(&["check", "app.toml"]).succeeds();
    }
    root.run(&["init", "app.toml"]).fails(1, "app.toml: not an ELF file");
}

#[test]
fn cat_prints_valid_toml_with_its_sources() {
    let root = Root::new();
    root.write(
        "etc/bpfapp/apps.d/fw.toml",
        "description = \"\\u001b[2J\"\n[globals]\na = 1\nb = 1\n",
    );
    root.write("usr/lib/bpfapp/apps.d/fw.toml", "description = \"hidden\"");
    root.write("run/bpfapp/apps.d/fw.d/10-\n\x1b.toml", "globals.b = 2");
    symlink("/dev/null", root.path("etc/bpfapp/apps.d/fw.d/20.toml")).unwrap();

    let text = root.run(&["cat", "fw"]).succeeds();
    let expected = "description = \"\\u001b[2J\"\nglobals = { a = 1, b = 2 }";
    assert_eq!(text.parse::<toml::Table>().unwrap(), expected.parse().unwrap());
    for part in [
        "etc/bpfapp/apps.d/fw.toml:3\n",
        "usr/lib/bpfapp/apps.d/fw.toml (hidden)\n",
        "20.toml (masked)\n",
    ] {
        assert!(text.contains(part), "{text}");
    }
    assert!(!text.contains('\x1b'));

    symlink("/dev/null", root.path("etc/bpfapp/control.d/fw.toml")).unwrap();
    assert!(root.run(&["cat", "fw"]).succeeds().contains("masks the application"));
    root.run(&["cat", "other"]).fails(1, "no application \"other\"");
}

#[test]
fn wrong_usage_exits_2() {
    let root = Root::new();
    root.run(&[]).fails(2, "Usage:");
    root.run(&["check"]).fails(2, "FILE");
    root.run(&["wait", "--timeout", "nan"]).fails(2, "number of seconds");
    let ran = root.run(&["remove", "../\x1b[2J"]);
    ran.fails(2, "cannot name an application");
    assert!(!ran.stderr.contains('\x1b'));
}

#[test]
fn an_absent_daemon_is_named_with_the_way_to_start_it() {
    let root = Root::new();
    root.run(&["status"]).fails(1, "start it with: bpfappd --root ");
    root.run(&["reload", "--root", "other"]).fails(1, "other/run/bpfapp/private");
    root.run(&["wait", "--timeout", "0"]).fails(1, "bpfappd is not running");
}

#[test]
fn a_closed_pipe_is_no_error_but_a_full_disk_is() {
    let root = Root::new();
    let mut command = root.command(&["completions", "bash"]);
    Ran::from(command.stdout(closed_pipe()).output().unwrap()).succeeds();
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    Ran::from(command.stdout(full).output().unwrap()).fails(1, "cannot write the output");
}

#[test]
fn completions_and_man_pages_cover_the_commands() {
    let root = Root::new();
    for shell in ["bash", "zsh", "fish"] {
        assert!(root.run(&["completions", shell]).succeeds().contains("runtime"));
    }
    root.run(&["man", "pages/man1"]).succeeds();
    for page in ["bpfappctl", "bpfappctl-wait", "bpfappctl-map-dump"] {
        assert!(root.path(&format!("pages/man1/{page}.1")).is_file(), "{page}");
    }
}
