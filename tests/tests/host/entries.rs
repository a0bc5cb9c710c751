//! Declared entries. Test frames come from 192.0.2.1.

use std::fs;

use bpfapp_tests::{Hook::*, *};
use serde_json::json;

const LIST: &str = "etc/bpfapp/blocked.txt";

fn firewall(lines: &str) -> App {
    let object = paths::work_tree().join("target/ebpf/firewall.bpf.o");
    App::new(object).link("firewall", Xdp.on("eth0")).map("blocked", lines)
}

fn listed() -> App {
    firewall("entries_file = '../blocked.txt'\ndefault_value = 1")
}

fn counted(entries: &[(u16, u64)], more: &str) -> App {
    let entry =
        |(key, packets): &(u16, u64)| format!("{{ key = {key}, value.packets = {packets} }}");
    let entries: Vec<_> = entries.iter().map(entry).collect();
    App::guard(Xdp, "eth0").map("hits", &format!("entries = [{}]\n{more}", entries.join(", ")))
}

/// Sends a frame, and tells from the firewall's counters what became of it.
fn drops(rig: &Rig, wire: &Wire) -> bool {
    let counts = || {
        let each = rig.map("app", "packets").values(&[0; 4]);
        let sum = |at: usize| {
            each.iter()
                .map(|cpu| u64::from_ne_bytes(cpu[at..at + 8].try_into().unwrap()))
                .sum::<u64>()
        };
        (sum(0), sum(8))
    };
    let (passed, dropped) = counts();
    wire.send(OPEN);
    eventually("the frame is counted", || counts() != (passed, dropped));
    counts().1 > dropped
}

fn dump(rig: &Rig, map: &str) -> Vec<String> {
    let dump = rig.ctl(&format!("map dump app {map}")).succeeds().stdout;
    let mut lines: Vec<_> = dump.lines().map(String::from).collect();
    lines.sort();
    lines
}

#[test]
fn entries_are_in_place_before_the_program_is_and_edits_open_no_gap() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    let prefix =
        |length| firewall(&format!("entries = [{{ key = '192.0.2.0/{length}', value = 1 }}]"));
    rig.run("app", prefix(24));
    let ids = rig.ids("app");
    for length in 25..31 {
        rig.write_scratch("app.toml", prefix(length));
        let mut edit = rig.ctl_in_background("apply app.toml");
        while edit.is_running() {
            assert!(drops(&rig, &wire));
        }
        edit.finish().succeeds();
    }
    assert_eq!(dump(&rig, "blocked"), ["\"192.0.2.0/30\": 1"]);
    assert_eq!(rig.ids("app"), ids);
    rig.save("app", firewall(""));
    rig.ctl("remove app").succeeds();
    assert!(!drops(&rig, &wire));
}

#[test]
fn an_edit_changes_only_what_it_names() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", counted(&[(1, 10), (2, 20), (BLOCKED, 100)], ""));
    assert!(wire.blocks());
    rig.ctl("map set app hits 5 {packets=50}").succeeds();
    rig.run("app", counted(&[(2, 21), (3, 30), (BLOCKED, 100)], ""));
    assert_eq!([1, 2, 3, 5, BLOCKED].map(|port| rig.hits("app", port)), [0, 21, 30, 50, 101]);

    rig.ctl("map delete app hits 3").succeeds();
    rig.restart_daemon();
    rig.ctl("reload").succeeds();
    assert_eq!([3, BLOCKED].map(|port| rig.hits("app", port)), [30, 101]);
}

#[test]
fn a_full_map_is_an_error_that_loses_nothing() {
    let rig = Rig::start();
    let _wire = Wire::new("eth0");
    rig.run("app", counted(&[(1, 10), (2, 20)], "max_entries = 4"));
    rig.ctl("map set app hits 5 {packets=50}").succeeds();
    let before = dump(&rig, "hits");
    let too_many = counted(&[(2, 21), (5, 51), (6, 60), (7, 70)], "max_entries = 4");
    rig.submit("app", too_many).is("degraded").says(&["app.toml:", "hits", "max_entries"]);
    assert_eq!(dump(&rig, "hits"), before);
}

#[test]
fn a_change_that_is_undone_takes_its_entries_back() {
    let rig = Rig::start();
    let _wires = ["eth0", "eth1"].map(Wire::new);
    let _foreign = Foreign::link(Xdp, "eth1");
    rig.run("app", firewall("entries = [{ key = '192.0.0.0/8', value = 1 }]"));
    let hole = firewall("entries = [{ key = '192.0.2.0/24', value = 0 }]");
    rig.submit("app", hole.link("firewall", Xdp.on("eth1"))).is("degraded");
    assert_eq!(dump(&rig, "blocked"), ["\"192.0.0.0/8\": 1"]);
}

#[test]
fn overrides_merge_by_key() {
    let rig = Rig::start();
    let _wire = Wire::new("eth0");
    let over = "maps.hits.entries = [{ key = '0x2', value.packets = 22 }, { key = 3, value.packets = 33 }]";
    rig.write("etc/bpfapp/apps.d/app.d/1.toml", over);
    rig.run("app", counted(&[(1, 10), (2, 20), (3, 30)], ""));
    assert_eq!([1, 2, 3].map(|port| rig.hits("app", port)), [10, 22, 33]);
}

#[test]
fn a_file_of_entries_is_followed_and_a_bad_one_changes_nothing() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.write(
        LIST,
        "\u{feff}# feed\r\n198.51.100.0/24\r\n\r\n198.51.100.0/24\r\n203.0.113.9 = 0 # ours\r\n",
    );
    rig.run("app", listed());
    assert_eq!(dump(&rig, "blocked"), ["\"198.51.100.0/24\": 1", "\"203.0.113.9/32\": 0"]);
    rig.write(LIST, "192.0.2.1\n");
    eventually("the source is blocked", || drops(&rig, &wire));

    for (text, words) in [
        ("", &["blocked.txt", "empty"][..]),
        ("10.0.0.0/8\n10.0.0.256\n", &["blocked.txt:2", "blocked"]),
        ("10.0.0.0/8 1\n10.0.0.0/8 0\n", &["blocked.txt:2", "line 1"]),
        ("[\n", &["blocked.txt", "cut off"]),
        ("# list\r10.0.0.1\r10.0.0.2", &["blocked.txt:1", "CR"]),
        ("10.0.0.1,10.0.0.2\n", &["blocked.txt:1", "second key"]),
        ("{\"key\":\"10.0.0.1\",\"vlaue\":0}\n", &["blocked.txt:1", "value"]),
        ("10.0.0.1 =\n", &["blocked.txt:1", "no value"]),
        ("10.0.0.0/8 1 the office\n", &["blocked.txt:1", "#"]),
    ] {
        rig.write(LIST, text);
        rig.reload();
        rig.status("app").is("degraded").says(words);
        assert!(drops(&rig, &wire));
    }
    fs::remove_file(rig.path(LIST)).unwrap();
    rig.power_off();
    let wire = Wire::new("eth0");
    rig.start_daemon();
    rig.until("app", "degraded").is_enforced(true);
    assert!(drops(&rig, &wire));
}

#[test]
fn rollback_brings_back_the_entries_of_a_file_that_has_changed() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.write(LIST, "198.51.100.0/24");
    rig.run("app", listed());
    rig.write(LIST, "192.0.2.0/24");
    eventually("the source is blocked", || drops(&rig, &wire));
    rig.ctl("rollback app").succeeds();
    rig.ctl("reload").succeeds();
    assert_eq!(dump(&rig, "blocked"), ["\"198.51.100.0/24\": 1"]);
}

fn a_dump_can_be_declared_again(option: &str) {
    let rig = Rig::start();
    let _wire = Wire::new("eth0");
    let cpus = libbpf_rs::num_possible_cpus().unwrap();
    let each: Vec<_> = (1..=cpus).map(|cpu| format!("{{ dropped = {cpu} }}")).collect();
    rig.run(
        "app",
        firewall("")
            .map("packets", &format!("entries = [{{ key = 0, value = [{}] }}]", each.join(","))),
    );
    let expected: Vec<_> = (1..=cpus).map(|cpu| json!({ "passed": 0, "dropped": cpu })).collect();
    let dumped = rig.ctl(format!("map dump app packets {option}").trim()).succeeds().stdout;
    rig.delete("app");
    rig.write(LIST, dumped);
    rig.run("app", firewall("").map("packets", "entries_file = '../blocked.txt'"));
    assert_eq!(rig.ctl("map get app packets 0").succeeds().json(), json!(expected));
}

cases!(a_dump_can_be_declared_again: as_lines = "", as_json = "--json");

#[test]
fn a_copied_map_gets_the_new_declaration_and_keeps_the_rest() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", counted(&[(1, 10), (2, 20)], ""));
    assert!(wire.blocks());
    rig.run("app", counted(&[(2, 21)], "on_change = 'copy'").version("guard_wide"));
    assert_eq!([1, 2, BLOCKED].map(|port| rig.hits("app", port)), [0, 21, 1]);
}

#[test]
fn fifty_thousand_entries_come_from_a_file() {
    let rig = Rig::start();
    let _wire = Wire::new("eth0");
    let line = |n: u32| format!("{}\n", std::net::Ipv4Addr::from(0x0a00_0000 + n));
    rig.write(LIST, (0..50_000).map(line).collect::<String>());
    rig.run("app", listed());
    rig.write(LIST, (10_000..55_000).map(line).collect::<String>());
    rig.reload();
    assert_eq!(rig.map("app", "blocked").keys().len(), 45_000);
}

fn check_refuses((map, lines, words): (&str, &str, &[&str])) {
    let rig = Rig::without_daemon();
    rig.write_scratch("app.toml", firewall("").map(map, lines));
    rig.ctl("check app.toml").fails().says(&["app.toml:"]).says(words);
}

cases!(check_refuses:
    no_value = ("blocked6", "entries = [{ key = '::/0' }]", &["default_value"]),
    a_wrong_family = ("blocked6", "entries = [{ key = '10.0.0.0/8', value = 1 }]", &["blocked6", "key"]),
    too_many = ("blocked6", "max_entries = 1\ndefault_value = 1\nentries = [{ key = '::1' }, { key = '::2' }]", &["max_entries"]),
    a_slot_past_the_end = ("packets", "entries = [{ key = 1, value = {} }]", &["slot 1"]),
    entries_in_another_s_map = ("blocked6", "from = 'other'\nentries = []", &["belongs to other"]),
);

#[test]
fn a_copied_array_has_its_declared_entries() {
    let rig = Rig::start();
    let _wire = Wire::new("eth0");
    let slots = |size: u32| {
        let entries = format!(
            "{{ key = 0, value.dropped = 7 }}, {{ key = {}, value.dropped = 8 }}",
            size - 1
        );
        firewall("").map(
            "packets",
            &format!("on_change = 'copy'\nmax_entries = {size}\nentries = [{entries}]"),
        )
    };
    rig.run("app", slots(2));
    rig.run("app", slots(3));
    let dropped = |slot| {
        rig.ctl(&format!("map get app packets {slot}")).succeeds().json()[0]["dropped"].clone()
    };
    assert_eq!([0, 1, 2].map(dropped), [json!(7), json!(0), json!(8)]);
}

#[test]
fn a_refreshed_file_neither_defeats_a_rollback_nor_is_frozen_by_a_revert() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    let refresh = |text| {
        rig.write(LIST, text);
        rig.reload();
    };
    let bad = || listed().global("drop_ipv4", "['192.0.2.0/24']");
    rig.write(LIST, "10.0.0.1");
    rig.run("app", listed());
    rig.write("etc/bpfapp/trial/app.toml", bad());
    rig.ctl(&format!("apply {} --confirm 1h", rig.path("etc/bpfapp/trial/app.toml").display()))
        .succeeds();
    refresh("10.0.0.2");
    rig.ctl("rollback app").succeeds();
    refresh("10.0.0.3");
    assert_eq!(dump(&rig, "blocked"), ["\"10.0.0.3/32\": 1"]);

    rig.run("app", bad());
    refresh("10.0.0.4");
    rig.ctl("rollback app").succeeds();
    assert!(!drops(&rig, &wire));
}

#[test]
fn a_change_is_reverted_even_if_the_map_has_filled_up_meanwhile() {
    let rig = Rig::start();
    let _wire = Wire::new("eth0");
    rig.run("app", counted(&[(1, 10), (2, 20), (3, 30)], "max_entries = 4"));
    rig.write_scratch("app.toml", counted(&[(4, 40)], "max_entries = 4"));
    rig.ctl("apply app.toml --confirm 1h").succeeds();
    rig.ctl("map set app hits 5 {packets=50}").succeeds();
    rig.ctl("rollback app").succeeds();
    assert_eq!([1, 2, 3, 4, 5].map(|port| rig.hits("app", port)), [10, 20, 30, 0, 50]);
}
