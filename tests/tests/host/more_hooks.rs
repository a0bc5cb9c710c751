//! The hooks beyond XDP, TC, cgroups and plain probes that need nothing special of the kernel.

use std::{
    fs,
    io::{Read, Write},
    net::{TcpListener, TcpStream, UdpSocket},
    os::fd::AsRawFd,
    time::{Duration, Instant},
};

use bpfapp_tests::*;

const NETFILTER: (u32, u32) = (6, 4);
const MULTI_UPROBES: (u32, u32) = (6, 6);

fn call() {
    nix::unistd::getpgid(None).unwrap();
}

#[test]
fn a_raw_tracepoint_fires() {
    Rig::start().check_lifecycle(&App::tracer("kernel_hooks").link("on_raw", ""), Some(1), call);
}

#[test]
fn a_perf_event_samples_each_processor() {
    let rig = Rig::start();
    let app = App::tracer("kernel_hooks").link("on_sample", "frequency = 499");
    rig.run("app", &app);
    let online = nix::unistd::sysconf(nix::unistd::SysconfVar::_NPROCESSORS_ONLN).unwrap();
    assert_eq!(Some(rig.link_ids("app").len() as i64), online);
    rig.check_lifecycle(&app, None, || {
        let (before, start) = (rig.events("app").0, Instant::now());
        while rig.events("app").0 == before && start.elapsed() < patience() {}
    });
}

fn datagram_arrives() -> bool {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
    socket.send_to(b"x", socket.local_addr().unwrap()).is_ok() && socket.recv(&mut [0]).is_ok()
}

fn a_namespace_hook_rules_its_namespace((program, keys, since): (&str, &str, (u32, u32))) {
    let rig = Rig::start();
    ip("link set lo up");
    let here = App::fixture("socket_hooks").link(program, keys.trim_start_matches(','));
    if rig.refuses_before(since, &here) {
        return;
    }
    let app = App::fixture("socket_hooks").link(program, format!("netns = 'inner'{keys}"));
    rig.submit("app", app.clone().global("passes", 0)).is("waiting").says(&["inner"]);
    ip("netns add inner");
    ip("-n inner link set lo up");
    let start = Instant::now();
    eventually("it is attached", || !within("inner", datagram_arrives));
    assert!(start.elapsed() < Duration::from_secs(5), "it took an audit");
    assert!(datagram_arrives());
    rig.check_lifecycle(&app, Some(1), || assert!(within("inner", datagram_arrives)));

    rig.run("app", &app);
    ip("netns delete inner");
    rig.until("app", "waiting");
}

cases!(a_namespace_hook_rules_its_namespace:
    sk_lookup = ("on_lookup", "", (6, 1)),
    netfilter = ("on_netfilter", ", family = 'ipv4', hook = 'input'", NETFILTER),
);

#[test]
fn a_flow_dissector_runs_and_is_not_displaced() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    let app = App::fixture("socket_hooks").link("on_flow", "");
    rig.run("app", &app);
    rig.submit("second", &app).is("failed").says(&["another flow dissector"]);
    rig.delete("second");
    rig.check_lifecycle(&app, None, || drop(wire.trail()));
}

fn a_sockmap_program_judges_its_sockets(program: &str) {
    let rig = Rig::start();
    ip("link set lo up");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let arrives = || {
        let mut sender = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let mut receiver = listener.accept().unwrap().0;
        let judged = if program == "on_send" { &sender } else { &receiver };
        rig.map("app", "sockets").set(&[0; 4], judged.as_raw_fd() as u64);
        receiver.set_read_timeout(Some(Duration::from_millis(500))).unwrap();
        sender.write(b"x").is_ok() && receiver.read(&mut [0]).is_ok()
    };
    let app = App::fixture("socket_hooks").link(program, "map = 'sockets'");
    if rig.refuses_before((6, 10), &app) {
        return;
    }
    rig.run("app", app.clone().global("passes", 0));
    assert!(!arrives());
    rig.check_lifecycle(&app, None, || assert!(arrives()));
}

cases!(a_sockmap_program_judges_its_sockets: sk_msg = "on_send", sk_skb = "on_receive");

fn in_callee(rig: &Rig, program: &str, keys: &str) -> (App, Callee) {
    let binary = rig.scratch("callee");
    Callee::install(&binary);
    let app = App::fixture("mixed").link(program, format!("target = {binary:?}, {keys}"));
    (app, Callee::start(&binary))
}

#[test]
fn usdt_fires_at_each_site_with_its_arguments() {
    let rig = Rig::start();
    let (app, mut callee) = in_callee(&rig, "on_probe", "probe = 'callee:number'");
    rig.check_lifecycle(&app, Some(2), || {
        callee.call(50);
        assert_eq!(rig.events("app").1, 50 - 7);
    });
    let (wrong, _) = in_callee(&rig, "on_probe", "probe = 'callee:absent'");
    rig.submit("app", wrong).is("failed").says(&["callee:absent", "it has: callee:number"]);
}

#[test]
fn a_multi_uprobe_fires_in_each_function() {
    let rig = Rig::start();
    let (app, mut callee) = in_callee(&rig, "on_calls", "function = ['probed_*', 'probed_a']");
    if !rig.refuses_before(MULTI_UPROBES, &app) {
        rig.check_lifecycle(&app, Some(2), || callee.call(1));
    }
}

fn a_unit_limits_it((program, keys, since): (&str, &str, (u32, u32))) {
    let (rig, slice) = (Rig::start(), Cgroup::slice());
    let unit = Cgroup::unique("web.service");
    let running = slice.child(&unit);
    let (app, mut callee) = in_callee(&rig, program, keys);
    let app = app.with(format!("unit = '{unit}'"));
    if rig.refuses_before(since, &app) {
        return;
    }
    rig.run("app", app);
    callee.call(10);
    assert_eq!(rig.events("app").0, 0);
    running.add(callee.pid());
    callee.call(10);
    assert_eq!(rig.events("app").0, 2);
    assert_ne!(rig.events("app").1, 0);
}

cases!(a_unit_limits_it:
    usdt = ("on_probe", "probe = 'callee:number'", (6, 1)),
    multi_uprobe = ("on_calls", "function = 'probed_?'", MULTI_UPROBES),
);

#[test]
fn auto_attach_takes_what_sections_name_and_slots_outlive_the_daemon() {
    let rig = Rig::start();
    let app = App::tracer("slots").auto_attach();
    rig.run("app", &app);
    assert_eq!(Vec::from_iter(rig.ids("app").programs.into_keys()), ["callee", "entry"]);
    rig.map("app", "inner").set(&[0; 4], 77);
    rig.check_lifecycle(&app, Some(1), || {
        call();
        assert_eq!(rig.events("app").1, 77);
    });
}

#[test]
fn a_map_of_maps_leads_to_an_inner_map_that_was_recreated() {
    let rig = Rig::start();
    let app = App::tracer("slots").link("entry", "");
    rig.run("app", &app);
    rig.run("app", app.map("inner", "max_entries = 2\non_change = 'recreate'"));
    rig.map("app", "inner").set(&[0; 4], 5);
    call();
    assert_eq!(rig.events("app"), (1, 5));
}

#[test]
fn a_declared_program_is_not_attached_a_second_time() {
    let rig = Rig::start();
    let status = rig.run("app", App::tracer("slots").auto_attach().program("entry"));
    assert!(status.links().is_empty());
}

fn init_gives_a_file_that_passes_check(fixture: &str) {
    let rig = Rig::without_daemon();
    let starter = rig.ctl(&format!("init {}", paths::fixture(fixture).display())).succeeds();
    fs::write(rig.scratch("app.toml"), &starter.stdout).unwrap();
    rig.ctl("check app.toml").succeeds();
    assert!(!starter.stdout.contains("not attached"), "{starter}");
}

cases!(init_gives_a_file_that_passes_check:
    kernel_hooks = "kernel_hooks",
    socket_hooks = "socket_hooks",
    cgroup = "cgroup",
    mixed = "mixed",
);

fn filter_at_ten() -> App {
    App::fixture("socket_hooks")
        .link("on_netfilter", "family = 'ipv4', hook = 'input', priority = 10")
}

fn netfilter_priorities(rig: &Rig, name: &str) -> Vec<i64> {
    let priority = |link: u32| {
        let mut show = std::process::Command::new("bpftool");
        let shown = show.args(["-j", "link", "show", "id", &link.to_string()]).output().unwrap();
        let shown: serde_json::Value = serde_json::from_slice(&shown.stdout).unwrap();
        shown["prio"].as_i64().unwrap()
    };
    kernel::links_of(rig.program_id(name, "on_netfilter")).into_iter().map(priority).collect()
}

#[test]
fn an_upgraded_netfilter_program_keeps_its_priority() {
    let rig = Rig::start();
    if rig.refuses_before(NETFILTER, &filter_at_ten()) {
        return;
    }
    rig.run("first", filter_at_ten());
    rig.run("second", filter_at_ten());
    rig.run("first", filter_at_ten().global("passes", 0));
    assert_eq!(["first", "second"].map(|name| netfilter_priorities(&rig, name)), [[10], [11]]);
}

#[test]
fn a_detached_netfilter_link_is_restored_though_its_priority_is_taken() {
    let rig = Rig::start();
    if rig.refuses_before(NETFILTER, &filter_at_ten()) {
        return;
    }
    rig.run("first", filter_at_ten());
    kernel::detach_link(kernel::links_of(rig.program_id("first", "on_netfilter"))[0]);
    rig.run("second", filter_at_ten());
    eventually("it is restored", || rig.status("first").link()["restored"] == 1);
    assert_ne!(netfilter_priorities(&rig, "first"), netfilter_priorities(&rig, "second"));
}
