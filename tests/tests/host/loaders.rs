//! Objects from clang, from aya-ebpf and from other projects all run unchanged.

use bpfapp_tests::{Hook::*, *};
use nix::{
    sys::signal::kill,
    unistd::{getpid, getppid},
};

#[test]
fn only_declared_programs_are_loaded_so_a_broken_one_does_no_harm() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("by-aya", App::guard(Ingress, "eth0").version("guard_broken"));
    rig.run("by-libbpf", App::fixture("sections").link("plain", Ingress.on("eth0")));
    assert_eq!(wire.trail(), [2, 31]);
    assert_eq!(Vec::from_iter(rig.ids("by-aya").programs.keys()), ["guard_tc"]);
    assert_eq!(Vec::from_iter(rig.ids("by-libbpf").programs.keys()), ["plain"]);
}

#[test]
fn a_program_type_without_a_hook_can_be_loaded_but_not_linked() {
    let rig = Rig::start();
    let status = rig.run("loaded", App::fixture("sections").program("sniff"));
    assert_eq!(status.program("sniff")["type"], "socket");
    assert_eq!(status.program("sniff")["id"], rig.program_id("loaded", "sniff"));
    rig.submit("linked", App::fixture("sections").link("sniff", "")).is("failed").says(&["socket"]);
}

#[test]
fn co_re_reads_the_right_fields() {
    let rig = Rig::start();
    rig.run("app", App::tracer("portable").link("parent_pid", ""));
    kill(getpid(), None).unwrap();
    assert_eq!(rig.events("app"), (1, getppid().as_raw() as u64));
}

#[test]
fn kconfig_externs_describe_this_kernel() {
    let rig = Rig::start();
    rig.run("app", App::tracer("portable").link("kernel_major", ""));
    kill(getpid(), None).unwrap();
    assert_eq!(rig.events("app"), (1, kernel::version().0.into()));
}

#[test]
fn a_kfunc_is_called_also_in_a_chain_changed_after_a_restart() {
    let rig = Rig::start();
    let wire = Wire::new("eth0").with_frames_of(123);
    let app = App::fixture("kfunc").link("measure", Ingress.on("eth0"));
    if kernel::version() < (6, 2) {
        rig.submit("a", app).is("failed").says(&["lacks the kfunc bpf_cast_to_kern_ctx"]);
        return assert!(wire.at(Ingress).is_bare());
    }
    rig.run("a", app);
    assert_eq!(wire.trail(), [123]);
    rig.restart_daemon();
    rig.run("b", App::guard(Ingress, "eth0"));
    assert_eq!(wire.trail(), [123, 1]);
}

fn rust_counter() -> App {
    App::new(paths::rust_example("counter"))
        .link("count_xdp", Xdp.on("eth0"))
        .link("count_tc", Ingress.on("eth0"))
}

#[test]
fn a_rust_object_counts_by_its_global_and_keeps_its_legacy_map() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    for (app, total) in [(rust_counter(), 1), (rust_counter().global("STEP", 10), 11)] {
        rig.run("app", app);
        wire.trail();
        let packets = rig.map("app", "PACKETS");
        assert_eq!([packets.number(0), packets.number(1)], [total, total]);
    }
}

#[test]
fn members_from_both_loaders_and_both_languages_share_a_chain() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    let filter =
        App::new(paths::rust_example("filter")).global("PORT", 53).link("filter", Xdp.on("eth0"));
    rig.run("a", rust_counter());
    rig.run("b", App::fixture("tail").program("callee").link("entry", Xdp.on("eth0")));
    rig.run("c", filter);
    rig.run("d", App::guard(Xdp, "eth0"));
    assert_eq!(wire.trail(), [40, 41, 1]);
    assert_eq!(wire.probe(53), None);
    assert_eq!(rig.map("a", "PACKETS").number(0), 3);
    assert_eq!(rig.map("c", "DROPPED").number(0), 1);
    assert_eq!(rig.hits("d", 53), 0);
}

fn xdp_filter(name: &str) -> App {
    App::new(paths::debian_xdp_tool(name)).link(name, Xdp.on("eth0"))
}

/// xdp-filter's flags for a rule.
const SOURCE: u64 = 1;
const DESTINATION: u64 = 2;
const UDP: u64 = 8;

fn list_port(rig: &Rig, port: u16) {
    let key = u32::from(port.to_be()).to_ne_bytes();
    rig.map("app", "filter_ports").set(&key, DESTINATION | UDP);
}

fn xdp_filter_drops_a_listed_port(name: &str) {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", xdp_filter(name));
    assert!(wire.probe(53).is_some());
    list_port(&rig, 53);
    assert!(wire.probe(53).is_none() && wire.probe(54).is_some());
}

cases!(xdp_filter_drops_a_listed_port: udp = "xdpfilt_alw_udp", all = "xdpfilt_alw_all");

#[test]
fn xdp_filter_in_deny_mode_passes_only_a_listed_source() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", xdp_filter("xdpfilt_dny_ip"));
    wire.send(OPEN);
    let xdp_drop = 1;
    eventually("it counts a drop", || rig.map("app", "xdp_stats_map").number(xdp_drop) == 1);
    rig.map("app", "filter_ipv4").set(&[192, 0, 2, 1], SOURCE);
    assert!(wire.probe(OPEN).is_some());
}

#[test]
fn all_xdp_filter_objects_load_and_keep_their_maps_apart() {
    let rig = Rig::start();
    let kinds = ["all", "eth", "ip", "tcp", "udp"];
    let names =
        ["alw", "dny"].map(|mode| kinds.map(|kind| format!("xdpfilt_{mode}_{kind}"))).concat();
    for name in &names {
        rig.save(name, App::new(paths::debian_xdp_tool(name)).program(name));
    }
    rig.ctl("reload").succeeds();
    // These maps ask to be pinned by name, which would make them all one.
    let maps = names.iter().map(|name| rig.map(name, "xdp_stats_map").id());
    assert_eq!(std::collections::BTreeSet::from_iter(maps).len(), names.len());
}
