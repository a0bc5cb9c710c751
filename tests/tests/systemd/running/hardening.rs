//! What the unit's sandbox must still allow.

use std::{io::Write, net::TcpStream, path::Path, process};

use bpfapp_tests::*;
use nix::{
    sys::{
        signal::kill,
        socket::{SockFlag, accept4},
    },
    unistd::{getpid, getppid, gettid},
};

use crate::machine::*;

/// As `docs/systemd.md` records it, in tenths.
const EXPOSURE: u32 = 42;

#[test]
fn the_units_are_valid_and_no_more_exposed_than_recorded() {
    assert_guest();
    let verified = sh("systemd-analyze verify --man=no bpfappd.service bpfapp@a.service");
    assert_eq!(verified.succeeds().stderr, "");
    out(format!("systemd-analyze security --threshold {EXPOSURE} bpfappd.service"));
}

#[test]
fn network_hooks_and_a_chain_work() {
    let mut machine = Machine::take();
    let wire = machine.wire("hooks");
    save("a", guard("hooks"));
    save("b", guard("hooks").tag(2));
    save("c", App::guard(Hook::Ingress, "hooks").tag(3));
    run("d", App::guard(Hook::Egress, "hooks").tag(4));
    assert_eq!(wire.trail(), [1, 2, 3]);
    assert_eq!(wire.at(Hook::Egress).trail(), [4]);
    assert!(wire.blocks());
    assert_eq!(map("a", "hits").number(BLOCKED.into()), 1);
}

#[test]
fn a_namespace_is_followed_and_dies_whether_it_is_older_or_newer_than_the_daemon() {
    let _machine = Machine::take();
    submit("inner", guard("eth0").with("netns = 'box'")).is("waiting");
    for restart in [false, true] {
        ip("netns add box");
        let wire = Wire::in_namespace("box", "eth0");
        wire.until_trail(&[1]);
        if restart {
            out("systemctl restart bpfappd");
        }
        drop(wire);
        ip("netns delete box");
        eventually("the namespace takes its veth along", || !kernel::has_interface("peer-box"));
        status("inner").is("waiting");
    }
}

#[test]
fn kernel_probes_and_portable_objects_work() {
    let _machine = Machine::take();
    let tracer = |name, program| fixture(name).global("thread", gettid()).link(program, "");
    save("tracepoint", tracer("probes", "on_kill"));
    save("kprobe", tracer("probes", "on_accept"));
    save("fentry", tracer("trampolines", "on_entry"));
    save("core", tracer("portable", "parent_pid"));
    save("kconfig", tracer("portable", "kernel_major"));
    out("bpfappctl reload");
    kill(getpid(), None).unwrap();
    accept4(12345, SockFlag::empty()).unwrap_err();
    assert_eq!(events("tracepoint"), (1, process::id().into()));
    assert_eq!([events("kprobe"), events("fentry")], [(1, 12345); 2]);
    assert_eq!(events("core"), (1, getppid().as_raw() as u64));
    assert_eq!(events("kconfig"), (1, 6));
}

#[test]
fn objects_and_probed_programs_may_be_in_a_private_home_or_in_tmp() {
    let _machine = Machine::take();
    out("chmod 700 /home/plain");
    for (name, directory) in [("home", "/home/plain"), ("tmp", "/tmp")] {
        let binary = Path::new(directory).join("callee");
        Callee::install(&binary);
        files::copy(paths::fixture("probes"), format!("{directory}/probes.bpf.o"));
        let link = format!("target = {binary:?}, function = 'probed_a'");
        let app = App::new(format!("{directory}/probes.bpf.o")).link("on_call", link);
        save("saved", &app);
        files::put(format!("{directory}/{name}.toml"), app.to_string());
        out(format!("bpfappctl reload && bpfappctl apply {directory}/{name}.toml"));
        Callee::start(&binary).call(directory.len() as u32);
        assert_eq!(events(name), (1, directory.len() as u64));
        assert_eq!(events("saved").1, directory.len() as u64);
    }
}

#[test]
fn kernel_symbols_have_addresses_and_the_system_is_read_only() {
    assert_guest();
    let pid = daemon().0;
    let capabilities = read(&format!("/proc/{pid}/status"));
    let (_, effective) = capabilities.split_once("CapEff:\t").unwrap();
    const CAP_SYSLOG: u64 = 1 << 34;
    assert_ne!(u64::from_str_radix(&effective[..16], 16).unwrap() & CAP_SYSLOG, 0);
    out(format!("grep -qm1 _stext /proc/{pid}/root/proc/kallsyms"));
    for directory in ["etc", "usr", "home", "tmp"] {
        sh(format!("touch /proc/{pid}/root/{directory}/x")).fails().says(&["Read-only"]);
    }
}

#[test]
fn the_other_kernel_hooks_work() {
    let mut machine = Machine::take();
    let binary = Path::new("/tmp/hooks-callee");
    machine.finally("rm -f /tmp/hooks-callee");
    Callee::install(binary);
    let mut callee = Callee::start(binary);
    let ours =
        |program, keys| fixture("kernel_hooks").global("thread", gettid()).link(program, keys);
    let theirs =
        |program, keys| fixture("mixed").link(program, format!("target = {binary:?}, {keys}"));
    let apps = [
        ("lsm", ours("on_security", "")),
        ("typed", ours("on_typed", "")),
        ("sampler", ours("on_sample", "frequency = 499")),
        ("usdt", theirs("on_probe", "probe = 'callee:number'")),
        ("multi", theirs("on_calls", "function = 'probed_?'")),
    ];
    apps.iter().for_each(|(name, app)| save(name, app));
    out("bpfappctl reload");
    for (name, _) in apps {
        eventually(name, || {
            nix::unistd::getpgid(Some(getpid())).unwrap();
            callee.call(1);
            events(name).0 > 0
        });
    }
}

#[test]
fn records_reach_the_journal_and_maps_the_metrics() {
    let mut machine = Machine::take();
    machine.finally("rm /etc/bpfapp/daemon.toml");
    let wire = machine.wire("seeing");
    files::put("/etc/bpfapp/daemon.toml", "metrics_address = '127.0.0.1:9435'");
    let reporter = fixture("reporter").link("report", "interface = 'seeing'");
    run("seen", reporter.map("perf", "log = 'event'").map("frames", "metric = 'counter'"));
    eventually("the record is in the journal", || {
        wire.send(1);
        machine.journal("--output cat BPFAPP=seen EVENT_PORT=1").contains("port")
    });
    let mut stream = TcpStream::connect("127.0.0.1:9435").unwrap();
    stream.write_all(b"GET /metrics HTTP/1.1\r\n\r\n").unwrap();
    let page = std::io::read_to_string(stream).unwrap();
    assert!(page.contains(r#"ebpf_frames_total{application="seen""#), "{page}");
}

#[test]
fn an_image_is_pulled_by_name_with_a_systemd_credential() {
    const OVERRIDE: &str = "/run/systemd/system/bpfappd.service.d/login.conf";
    let mut machine = Machine::take();
    let (wire, _registry) = (machine.wire("pulled"), registry::Registry::start_with_password());
    let image = "localhost:5000/guard:v1";
    let login =
        registry::temporary(registry::login("localhost:5000", registry::PASSWORD).to_string());
    let (login, object) = (login.display(), paths::fixture("guard"));
    out(format!("bpfappctl image push --auth-file {login} {} {image}", object.display()));
    save("pulled", guard("pulled").source(&format!("image = '{image}'")));
    eventually("the pull is refused", || sh("bpfappctl status pulled").stdout.contains("401"));

    machine.finally(format!("rm {OVERRIDE}; systemctl daemon-reload"));
    files::put(OVERRIDE, format!("[Service]\nLoadCredential=auth.json:{login}\n"));
    out("systemctl daemon-reload && systemctl restart bpfappd");
    wire.until_trail(&[1]);
    assert!(!machine.journal("").contains(registry::PASSWORD));
}
