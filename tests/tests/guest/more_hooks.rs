//! The hooks that need trampolines, kprobes or netkit, or that the whole machine shares.

use std::{
    fs,
    net::{TcpListener, TcpStream, UdpSocket},
};

use bpfapp_tests::*;
use nix::{
    sys::socket::{setsockopt, sockopt::TcpCongestion},
    unistd::{getpgid, getpid},
};

/// With no pid, the kernel would ask no security module.
fn call() {
    getpgid(Some(getpid())).unwrap();
}

fn a_call_fires_it(program: &str) {
    let app = App::tracer("kernel_hooks").link(program, "");
    Rig::start_in_guest().check_lifecycle(&app, Some(1), call);
}

cases!(a_call_fires_it: tp_btf = "on_typed", lsm = "on_security");

#[test]
fn multi_kprobes_fire() {
    let rig = Rig::start_in_guest();
    let app = App::tracer("kernel_hooks").link("on_many", "");
    // Debian builds its 6.1 without them.
    if !rig.refuses_before((6, 12), &app) {
        rig.check_lifecycle(&app.link("on_many_returns", ""), Some(2), call);
    }
}

#[test]
fn variants_fire_and_an_lsm_program_denies() {
    let rig = Rig::start_in_guest();
    let programs = ["on_syscall", "on_syscall_return", "on_modify"];
    rig.run(
        "app",
        programs.iter().fold(App::tracer("kernel_hooks"), |app, name| app.link(name, "")),
    );
    call();
    assert_eq!(rig.events("app").0, 3);
    rig.run("deny", App::tracer("kernel_hooks").global("denies", 1).link("on_security", ""));
    assert_eq!(getpgid(Some(getpid())), Err(nix::Error::EPERM));
}

#[test]
fn of_several_probes_those_that_the_kernel_lacks_are_skipped_or_named() {
    let rig = Rig::start_in_guest();
    let sound = App::tracer("kernel_hooks").link("on_syscall", "");
    let lacking = [
        ("on_raw", "name"),
        ("on_typed", "name"),
        ("on_security", "name"),
        ("on_many", "function"),
    ];
    let lenient = lacking.iter().fold(sound.clone(), |app, (program, key)| {
        app.link(program, format!("{key} = 'no_such', optional = true"))
    });
    assert_eq!(rig.run("app", lenient).is_enforced(true).targets("skipped"), ["no_such"; 4]);
    call();
    assert_eq!(rig.events("app").0, 1);
    rig.submit("app", sound.link("on_typed", "name = 'no_such'"))
        .is("degraded")
        .says(&["no_such", "optional"]);
}

#[test]
fn an_iterator_is_a_file_at_the_path_in_the_status() {
    let rig = Rig::start_in_guest();
    let walker = App::tracer("kernel_hooks").link("list_keys", "map = 'events'");
    let status = rig.run("keys", walker);
    assert_eq!(fs::read_to_string(status.targets("attached")[0]).unwrap(), "key 0\nkey 1\n");

    let file = rig.pin("app", "links/iter-list_tasks");
    let app = App::tracer("kernel_hooks").link("list_tasks", "");
    rig.check_lifecycle(&app, Some(1), || {
        assert!(fs::read_to_string(&file).unwrap().starts_with("step 1"))
    });
}

#[test]
fn netkit_is_followed_and_judges_packets() {
    let rig = Rig::start_in_guest();
    if kernel::version() < (6, 7) {
        let on_lo = App::fixture("socket_hooks").link("on_netkit", "interface = 'lo'");
        assert!(rig.refuses_before((6, 7), &on_lo));
        return;
    }
    let app = App::fixture("socket_hooks").link("on_netkit", "interface = 'nk0'");
    rig.submit("app", &app).is("waiting");
    ip("link add nk0 up type netkit peer name nk1");
    ip("link set nk1 up");
    ip("address add 192.0.2.1/24 dev nk0");
    rig.until("app", "ready");
    let socket = UdpSocket::bind("192.0.2.1:0").unwrap();
    let send = || drop(socket.send_to(b"x", "192.0.2.2:9"));
    rig.check_lifecycle(&app, Some(1), send);

    rig.run("app", app.global("passes", 0));
    let received = || ip("-statistics link show nk1");
    let before = received();
    send();
    assert_eq!(received(), before);
}

/// One test, since the algorithm's name is the whole machine's.
#[test]
fn struct_ops_runs_alone_and_beside_cgroup_and_usdt_programs() {
    let rig = Rig::start_in_guest();
    let app = App::fixture("mixed").link("steady", "");
    if rig.refuses_before((6, 4), &app) {
        return;
    }
    ip("link set lo up");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let choose = || {
        let stream = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        setsockopt(&stream, TcpCongestion, &"bpfapp_steady".into())
    };
    rig.check_lifecycle(&app, Some(1), || choose().unwrap());
    eventually("the algorithm is gone", || choose().is_err());

    let (slice, binary) = (Cgroup::slice(), rig.scratch("callee"));
    Callee::install(&binary);
    let all = (app.clone().link("unheard_of", "optional = true"))
        .link("on_connect", format!("cgroup = {:?}", slice.path()))
        .link("on_probe", format!("target = {binary:?}, probe = 'callee:number'"));
    assert_eq!(rig.run("app", all).targets("skipped"), ["no_such_ops"]);
    choose().unwrap();
    assert_eq!(rig.events("app"), (1, 6));
    assert!(slice.can("echo x >/dev/udp/127.0.0.1/4000"));
    assert_eq!(rig.events("app"), (2, 4));
    Callee::start(&binary).call(10);
    assert_eq!(rig.events("app"), (4, 3));
    rig.submit("second", app).is("failed").says(&["another has its name"]);
}
