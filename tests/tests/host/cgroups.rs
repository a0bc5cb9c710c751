//! Cgroup hooks, by path, unit and container.

use std::{fs, net::UdpSocket};

use bpfapp_tests::*;

const SEND: &str = "echo x >/dev/udp/127.0.0.1/4000";

fn start() -> (Rig, Cgroup) {
    let rig = Rig::start();
    ip("link set lo up");
    (rig, Cgroup::slice())
}

fn at(cgroup: &Cgroup) -> String {
    format!("cgroup = {:?}", cgroup.path())
}

fn denying(program: &str, link: impl std::fmt::Display) -> App {
    App::fixture("cgroup").global("verdict", 0).link(program, link)
}

fn a_hook_rules_its_cgroup_and_no_other((program, keys, script): (&str, &str, &str)) {
    let (rig, slice) = start();
    let [ruled, free] = ["ruled", "free"].map(|name| slice.child(name));
    let nested = ruled.child("nested");
    rig.run("app", denying(program, at(&ruled) + keys));
    assert_eq!([&ruled, &nested, &free].map(|cgroup| cgroup.can(script)), [false, false, true]);
    rig.delete("app");
    assert!(ruled.can(script));
}

cases!(a_hook_rules_its_cgroup_and_no_other:
    skb = ("on_egress", "", SEND),
    skb_with_direction = ("on_packet", ", direction = 'egress'", SEND),
    sock = ("on_socket", "", SEND),
    sock_addr = ("on_connect", "", SEND),
    sockopt = ("on_option", "", "ip link"),
    sysctl = ("on_sysctl", "", "cat /proc/sys/kernel/ostype"),
    device = ("on_device", "", ": </dev/zero"),
);

#[test]
fn sockops_sees_a_connection() {
    let (rig, slice) = start();
    let _listener = std::net::TcpListener::bind("127.0.0.1:4000").unwrap();
    rig.run("app", App::fixture("cgroup").link("on_tcp", at(&slice)));
    assert!(slice.can(": </dev/tcp/127.0.0.1/4000"));
    assert!(rig.events("app").0 > 0);
}

#[test]
fn a_link_that_makes_no_sense_is_refused_with_its_line() {
    let rig = Rig::start();
    for (program, link, word) in [
        ("on_packet", "unit = 'web'", "direction"),
        ("on_egress", "unit = 'web', direction = 'ingress'", "section"),
        ("on_egress", "", "`container`"),
        ("on_egress", "unit = 'web', container = 'c'", "not both"),
        ("on_egress", "unit = 'web@.service'", "instance"),
        ("on_egress", "unit = 'web.timer'", "processes"),
        ("on_egress", "cgroup = '/../etc'", "absolute"),
    ] {
        rig.submit("app", denying(program, link)).is("failed").says(&["app.toml:5", word]);
    }
}

fn a_unit_is_followed_across_restarts((written, full): (&str, &str)) {
    let (rig, slice) = start();
    let unit = Cgroup::unique(full);
    let app = denying("on_connect", format!("unit = '{}'", Cgroup::unique(written)));
    let status = rig.submit("app", app).is("waiting").is_enforced(false).says(&["not running"]);
    assert_eq!(status.link()["unit"], *unit);
    for _ in 0..3 {
        let inner = slice.child("inner.slice");
        let running = inner.child(&unit);
        eventually("it is filtered", || !running.can(SEND));
        assert_eq!(rig.until("app", "ready").link()["restored"], 0);
        drop(running);
        rig.until("app", "waiting");
    }
    assert!(!rig.log().contains("another tool"));
}

cases!(a_unit_is_followed_across_restarts:
    service = ("web", "web.service"),
    instance = ("web@one", "web@one.service"),
    socket = ("web.socket", "web.socket"),
    scope = ("web.scope", "web.scope"),
    slice = ("web.slice", "web.slice"),
);

#[test]
fn settle_returns_with_the_program_in_place_or_fails() {
    let (rig, slice) = start();
    let unit = Cgroup::unique("web.service");
    rig.submit("app", denying("on_connect", format!("unit = '{unit}'")))
        .says(&["ExecStartPre=+bpfappctl settle --unit %n app"]);
    // A user's unit of the same name is another unit.
    let manager = slice.child("user@1000.service");
    let namesake = manager.child(&unit);
    rig.ctl(&format!("settle --unit {unit} app")).fails();
    let running = slice.child(&unit);
    rig.ctl(&format!("settle --unit {unit} app")).succeeds();
    assert_eq!([running.can(SEND), namesake.can(SEND)], [false, true]);
}

#[test]
fn a_container_is_found_by_a_short_id_when_it_comes() {
    let (rig, slice) = start();
    let id = Cgroup::container_id();
    rig.submit("app", denying("on_connect", format!("container = '{}'", &id[..12]))).is("waiting");
    let pod = slice.child("pod1");
    let container = pod.child(&format!("cri-containerd-{id}.scope"));
    eventually("it is filtered", || !container.can(SEND));
    assert!(pod.can(SEND));
}

#[test]
fn a_link_is_adopted_restored_and_shares_its_hook() {
    let (rig, slice) = start();
    let app = App::fixture("cgroup").link("on_connect", at(&slice));
    rig.run("app", &app);
    rig.run("other", &app);
    let program = rig.program_id("app", "on_connect");
    let links = kernel::links_of(program);
    rig.kill_daemon();
    rig.start_daemon();
    rig.ctl("reload").succeeds();
    assert_eq!(kernel::links_of(program), links);

    kernel::detach_link(links[0]);
    eventually("it is restored", || rig.status("app").link()["restored"] == 1);
    assert!(slice.can(SEND));
    assert_eq!([rig.events("app").0, rig.events("other").0], [1, 1]);
}

#[test]
fn upgrades_and_crashes_rewrite_each_connection_exactly_once() {
    let (rig, slice) = start();
    let [missed, once, twice] = [4000, 4001, 4002].map(|port| {
        let socket = UdpSocket::bind(("127.0.0.1", port)).unwrap();
        socket.set_nonblocking(true).unwrap();
        socket
    });
    let version = |step: usize| {
        let program = ["redirect", "redirect_renamed"][step / 2 % 2];
        App::fixture("cgroup").global("step", step).link(program, at(&slice))
    };
    let link = |step| {
        let status = rig.run("app", version(step));
        kernel::links_of(status["programs"][0]["id"].as_u64().unwrap() as u32)
    };
    let first = link(0);
    let _traffic = Running::start(&mut slice.shell(&format!("while :; do {SEND}; done")));
    eventually("traffic flows", || once.recv(&mut [0]).is_ok());
    for step in 1..10 {
        if step % 3 == 0 {
            rig.save("app", version(step));
            std::thread::sleep(std::time::Duration::from_millis(step as u64));
            rig.kill_daemon();
            rig.start_daemon();
        }
        assert_eq!(link(step), first);
    }
    assert!(missed.recv(&mut [0]).is_err() && twice.recv(&mut [0]).is_err());
}

#[test]
fn a_failed_upgrade_swaps_back() {
    let (rig, slice) = start();
    rig.run("app", denying("on_connect", at(&slice)));
    let program = rig.program_id("app", "on_connect");
    let links = kernel::links_of(program);

    // The hook of the second link is another tool's alone.
    let taken = slice.child("taken");
    rig.run("donor", App::fixture("cgroup").program("on_socket"));
    let mut attach = std::process::Command::new("bpftool");
    attach.args(["cgroup", "attach"]).arg(taken.path()).args(["cgroup_inet_sock_create", "pinned"]);
    assert!(attach.arg(rig.pin("donor", "programs/on_socket")).status().unwrap().success());
    let allowing = App::fixture("cgroup").link("on_connect", at(&slice));
    rig.submit("app", allowing.link("on_socket", at(&taken)))
        .is("degraded")
        .says(&["another tool"]);
    assert_eq!(kernel::links_of(program), links);
    assert!(!slice.can(SEND));
    assert_eq!(fs::read_dir(rig.pin("app", "links")).unwrap().count(), 1);
}

#[test]
fn a_namesake_of_a_container_never_takes_its_filter_away() {
    let (rig, slice) = start();
    let id = Cgroup::container_id();
    let pod = slice.child("pod");
    let inner = pod.child("inner");
    let container = inner.child(&id);
    let app = denying("on_connect", format!("container = '{id}'"));
    rig.run("app", &app);

    let users = slice.child("user@1000.service");
    std::os::unix::fs::chown(users.path(), Some(1000), None).unwrap();
    let namesake = users.child(&id);
    rig.ctl("reload").succeeds();
    rig.status("app").is("ready");
    assert_eq!([container.can(SEND), namesake.can(SEND)], [false, true]);

    let rival = slice.child(&id);
    rig.ctl("reload");
    rig.status("app").says(&["could be"]);
    assert_eq!([container.can(SEND), rival.can(SEND)], [false, true]);
    rig.submit("app", app.global("step", 2)).says(&["could be"]);
    assert!(!container.can(SEND));
}

#[test]
fn a_program_above_that_can_be_overridden_is_not() {
    let (rig, slice) = start();
    let below = slice.child("below");
    rig.run("donor", App::fixture("cgroup").global("verdict", 0).program("on_socket"));
    let mut attach = std::process::Command::new("bpftool");
    attach.args(["cgroup", "attach"]).arg(slice.path()).args(["cgroup_inet_sock_create", "pinned"]);
    attach.arg(rig.pin("donor", "programs/on_socket")).arg("override");
    assert!(attach.status().unwrap().success());
    let id = format!("id {}", rig.program_id("donor", "on_socket"));
    rig.submit("app", App::fixture("cgroup").link("on_socket", at(&below)))
        .is("failed")
        .says(&[&id, "`override`"]);
    assert!(!below.can(SEND));
}

#[test]
fn a_filter_stays_while_the_tree_cannot_be_seen() {
    let (rig, slice) = start();
    rig.run("app", denying("on_connect", at(&slice)));
    let program = rig.program_id("app", "on_connect");
    let links = kernel::links_of(program);

    // The rig's mounts are its own.
    let (tree, tmpfs) = (slice.path().parent().unwrap(), Some("tmpfs"));
    nix::mount::mount(tmpfs, tree, tmpfs, nix::mount::MsFlags::empty(), None::<&str>).unwrap();
    rig.ctl("reload");
    let status = rig.status("app");
    nix::mount::umount(tree).unwrap();
    status.says(&["cgroup2 is not mounted"]);
    assert_eq!(kernel::links_of(program), links);
    assert!(!slice.can(SEND));
}
