//! `bpfappctl map dump`.

use bpfapp_tests::{Hook::Xdp, *};
use serde_json::json;

#[test]
fn it_decodes_by_type() {
    let rig = Rig::start();
    rig.run("app", App::fixture("guard").program("guard_xdp"));
    assert_eq!(rig.ctl("map dump app hits --json").succeeds().json(), json!([]));
    rig.map("app", "hits").set(&53_u32.to_ne_bytes(), u64::MAX);
    let dump = rig.ctl("map dump app hits --json").succeeds().json();
    assert_eq!(dump, json!([{ "key": 53, "value": { "packets": u64::MAX } }]));
    rig.ctl("map dump app hits").succeeds().says(&["53: ", "packets"]);
    rig.ctl("map dump app hit").fails().says(&["hits"]);
}

#[test]
fn it_shows_a_data_section_as_its_variables() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", App::fixture("state").link("report", Xdp.on("eth0")));
    wire.open_trail();
    let variables = |section| {
        rig.ctl(&format!("map dump app {section} --json")).succeeds().json()[0]["value"].take()
    };
    assert_eq!(variables(".data"), json!({ "level": 5, "stock": 99 }));
    assert_eq!(variables(".bss"), json!({ "seen": 1 }));
}

#[test]
fn it_shows_each_cpu_of_a_map_without_types() {
    let rig = Rig::start();
    rig.run("app", App::new(paths::rust_example("counter")).program("count_xdp"));
    rig.map("app", "PACKETS").set(&1_u32.to_ne_bytes(), 7);
    let dump = rig.ctl("map dump app PACKETS --json").succeeds().json();
    let values = vec![7; libbpf_rs::num_possible_cpus().unwrap()];
    assert_eq!(dump[1], json!({ "key": 1, "values": values }));
}

#[test]
fn it_gives_all_of_a_large_map() {
    let rig = Rig::start();
    rig.run("app", App::fixture("guard").program("guard_xdp").map("hits", "max_entries = 20000"));
    let hits = rig.map("app", "hits");
    for key in 0..20_000_u32 {
        hits.set(&key.to_ne_bytes(), 1);
    }
    assert_eq!(rig.ctl("map dump app hits").succeeds().stdout.lines().count(), 20_000);
}

#[test]
fn entries_that_come_and_go_meanwhile_make_none_appear_twice() {
    use libbpf_rs::MapCore;

    let rig = Rig::start();
    rig.run("app", App::fixture("guard").program("guard_xdp").map("hits", "max_entries = 50000"));
    let hits = rig.map("app", "hits");
    (0..40_000_u32).for_each(|key| hits.set(&key.to_ne_bytes(), 1));
    let dump = std::thread::scope(|scope| {
        let mut client = rig.ctl_command("map dump app hits");
        let dump = scope.spawn(move || client.output().unwrap().stdout);
        for key in (0..20_000_u32).cycle().take_while(|_| !dump.is_finished()) {
            hits.0.delete(&key.to_ne_bytes()).unwrap();
            hits.set(&key.to_ne_bytes(), 1);
        }
        String::from_utf8(dump.join().unwrap()).unwrap()
    });
    let distinct: std::collections::BTreeSet<_> = dump.lines().collect();
    assert_eq!(distinct.len(), dump.lines().count());
    assert!((20_000..40_000).all(|key| distinct.contains(&*format!("{key}: {{\"packets\":1}}"))));
}

#[test]
fn entries_are_set_read_and_deleted_by_type() {
    let rig = Rig::start();
    rig.run("app", App::fixture("guard").program("guard_xdp").map("hits", "max_entries = 1"));
    rig.ctl("map set app hits 0x35 {packets=7}").succeeds();
    assert_eq!(rig.hits("app", 53), 7);
    assert_eq!(rig.ctl("map get app hits 53").succeeds().json(), json!({ "packets": 7 }));
    rig.ctl("map set app hits 54 {packets=1}").fails().says(&["max_entries"]);
    rig.ctl("map set app hits 53 {pakets=1}").fails().says(&["pakets", "packets"]);
    rig.ctl("map set app hits -1 {packets=1}").fails().says(&["key"]);
    rig.ctl("map delete app hits 53").succeeds();
    assert_eq!(rig.map("app", "hits").keys().len(), 0);
    rig.ctl("map delete app hits 53").fails().says(&["no entry"]);
    assert_eq!(rig.ctl("map get app .rodata tag").succeeds().json(), json!(1));
    rig.ctl("map set app .rodata tag 2").fails().says(&["[globals]"]);
}

#[test]
fn a_number_is_not_taken_for_one_of_the_daemons_descriptors() {
    let rig = Rig::start();
    rig.run("app", App::fixture("tail").program("entry"));
    rig.ctl("map set app jumps 0 5").fails().says(&["file descriptors"]);
}
