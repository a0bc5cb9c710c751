//! The objects of Debian's libbpf-tools run from a drop-in, unchanged.

use std::{
    cell::RefCell,
    fs::File,
    net::{TcpListener, TcpStream},
    process,
    time::Duration,
};

use bpfapp_tests::*;
use libbpf_rs::PerfBufferBuilder;
use nix::{
    sys::signal::kill,
    unistd::{getpid, gettid},
};

/// Each program is linked to the target that its section names.
fn tracer(name: &str, programs: &[&str]) -> App {
    let app = App::new(paths::debian_tracer(name));
    programs.iter().fold(app, |app, program| app.link(program, ""))
}

/// Does `act` once, and waits for a record in the tracer's perf buffer that holds all the parts.
#[track_caller]
fn assert_event(rig: &Rig, act: impl FnOnce(), parts: &[&[u8]]) {
    let records = RefCell::new(Vec::new());
    let events = rig.map("app", "events").0;
    let buffer = PerfBufferBuilder::new(&events)
        .sample_cb(|_, record: &[u8]| records.borrow_mut().push(record.to_vec()))
        .build()
        .unwrap();
    act();
    let holds =
        |record: &[u8], part: &[u8]| record.windows(part.len()).any(|window| window == part);
    eventually("the tracer reports it", || {
        let _ = buffer.poll(Duration::from_millis(100));
        records.borrow().iter().any(|record| parts.iter().all(|part| holds(record, part)))
    });
}

#[test]
fn opensnoop_reports_an_open() {
    let rig = Rig::start_in_guest();
    let programs =
        ["tracepoint__syscalls__sys_enter_openat", "tracepoint__syscalls__sys_exit_openat"];
    rig.run("app", tracer("opensnoop", &programs).global("targ_pid", gettid()));
    let open = || drop(File::open("/no/such/file"));
    assert_event(&rig, open, &[b"/no/such/file\0", &(-libc::ENOENT).to_ne_bytes()]);
}

#[test]
fn execsnoop_reports_a_command_and_its_parent() {
    let rig = Rig::start_in_guest();
    let programs =
        ["tracepoint__syscalls__sys_enter_execve", "tracepoint__syscalls__sys_exit_execve"];
    rig.run("app", tracer("execsnoop", &programs));
    let run = || drop(ip("-oneline -brief link"));
    assert_event(&rig, run, &[b"-oneline\0-brief\0link\0", &process::id().to_ne_bytes()]);
}

#[test]
fn sigsnoop_reports_a_signal() {
    let rig = Rig::start_in_guest();
    rig.run(
        "app",
        tracer("sigsnoop", &["kill_entry", "kill_exit"]).global("filtered_pid", getpid()),
    );
    let [sender, receiver, signal, result] =
        [process::id(), process::id(), 0, 0].map(u32::to_ne_bytes);
    let event = [sender, receiver, signal, result].concat();
    assert_event(&rig, || kill(getpid(), None).unwrap(), &[&event]);
}

#[test]
fn syscount_counts_system_calls() {
    let rig = Rig::start_in_guest();
    rig.run("app", tracer("syscount", &["sys_exit"]).global("filter_pid", getpid()));
    for _ in 0..25 {
        nix::unistd::getpgid(None).unwrap();
    }
    assert_eq!(rig.map("app", "data").number(libc::SYS_getpgid as u32), 25);
}

#[test]
fn tcpconnect_counts_connections_by_kprobe_and_kretprobe() {
    let rig = Rig::start_in_guest();
    ip("link set lo up");
    let programs = ["tcp_v4_connect", "tcp_v4_connect_ret"];
    rig.run(
        "app",
        tracer("tcpconnect", &programs).global("do_count", true).global("filter_pid", getpid()),
    );
    let listener = TcpListener::bind("127.0.0.1:4242").unwrap();
    for _ in 0..3 {
        TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    }
    let dump = rig.ctl("map dump app ipv4_count --json").succeeds().json();
    assert_eq!(dump[0]["value"], 3, "{dump}");
    let key = &rig.map("app", "ipv4_count").keys()[0];
    assert_eq!((&key[4..8], &key[10..12]), (&[127, 0, 0, 1][..], &4242_u16.to_be_bytes()[..]));
}

#[test]
fn vfsstat_counts_in_bss_by_fentry() {
    const OPEN_SLOT: usize = 3;
    let rig = Rig::start_in_guest();
    rig.run("app", tracer("vfsstat", &["fentry_vfs_open"]));
    let counts =
        || rig.ctl("map dump app .bss --json").succeeds().json()[0]["value"]["stats"].take();
    let opens = |counts: serde_json::Value| counts[OPEN_SLOT].as_u64().unwrap();
    let before = opens(counts());
    for _ in 0..1000 {
        File::open("/dev/null").unwrap();
    }
    assert!(opens(counts()) >= before + 1000);
}
