//! Events, logs, metrics, `top`, `plan` and `doctor`.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    os::unix::net::UnixDatagram,
    process::{Child, Command, Stdio},
};

use bpfapp_tests::*;
use libbpf_rs::{MapHandle, RingBufferBuilder};

const ADDRESS: &str = "127.0.0.1:9435";

fn reporter() -> App {
    App::fixture("reporter").link("report", "interface = 'eth0'")
}

/// The same, with a program that has to be loaded again.
fn upgraded() -> App {
    reporter().global("blank", "{ note = 'new' }")
}

/// Returns once the client is reading.
fn events(rig: &Rig, arguments: &str) -> Child {
    let mut command = rig.ctl_command(&format!("events app {arguments}"));
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert!(line.contains("reading app/"), "{line}");
    child
}

fn output(mut child: Child) -> String {
    eventually("the client exits", || child.try_wait().unwrap().is_some());
    String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap()
}

#[test]
fn every_client_gets_every_record_through_an_upgrade() {
    let (rig, wire) = (Rig::start(), Wire::new("eth0"));
    rig.run("app", reporter());
    let ring = rig.map("app", "ring").id();
    let typed = ["ring", "perf"].map(|map| events(&rig, &format!("{map} --type event --count 2")));
    let raw = events(&rig, "ring --json --count 1");
    wire.send(1);
    assert!(output(raw).starts_with(r#"{"record":{"hex":"01000000610a"#));
    rig.run("app", upgraded());
    assert_eq!(rig.map("app", "ring").id(), ring, "a rounded size is no change");
    wire.send(2);
    for client in typed {
        let expected = [r#"{"port":1,"note":"a\n_PID=1"}"#, r#"{"port":2,"note":"new"}"#];
        assert_eq!(Vec::from_iter(output(client).lines()), expected);
    }
    rig.ctl("events app frames").fails().says(&["not a ring or perf buffer"]);
    rig.ctl("events app ring --type nothing").fails().says(&["no type"]);
}

#[test]
fn a_stalled_client_holds_up_nobody_and_is_told_of_its_losses() {
    let (rig, wire) = (Rig::start(), Wire::new("eth0"));
    rig.run("app", reporter());
    let mut stalled = events(&rig, "ring --json");
    for _ in 0..25 {
        let mut other = events(&rig, "ring --count 3000");
        (0..3000).for_each(|_| wire.send(1));
        assert_eq!(BufReader::new(other.stdout.take().unwrap()).lines().count(), 3000);
        other.wait().unwrap();
    }
    rig.delete("app");
    let count = |line: std::io::Result<String>| {
        let line: serde_json::Value = serde_json::from_str(&line.unwrap()).unwrap();
        line["lost"].as_u64().map_or((1, 0), |lost| (0, lost))
    };
    let lines = BufReader::new(stalled.stdout.take().unwrap()).lines().map(count);
    let (seen, lost) = lines.fold((0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
    assert!(lost > 0 && seen + lost == 75_000, "{seen} seen, {lost} lost");
    assert_eq!(stalled.wait().unwrap().code(), Some(1));
}

#[test]
fn another_reader_is_named_and_left_alone_unless_forced() {
    let (rig, wire) = (Rig::start_with("audit_interval = 0.1"), Wire::new("eth0"));
    rig.run("app", reporter());
    let open = |map| MapHandle::from_map_id(rig.map("app", map).id()).unwrap();
    let (ring, perf, mut builder) = (open("ring"), open("perf"), RingBufferBuilder::new());
    builder.add(&ring, |_| 0).unwrap();
    let readers = (builder.build().unwrap(), libbpf_rs::PerfBufferBuilder::new(&perf).build());
    let us = format!("pid {}", std::process::id());
    rig.ctl("events app ring").fails().says(&[&us, "--force"]);
    rig.ctl("events app perf").fails().says(&[&us]);
    let forced = events(&rig, "perf --force --count 1");
    wire.send(1);
    assert!(output(forced).contains("01000000"));
    rig.submit("app", reporter().map("ring", "log = 'event'")).is("degraded").says(&[&us]);
    drop(readers);
    rig.until("app", "ready");
    eventually("the record is logged", || rig.log().contains(r#"{"port":1,"#));
}

#[test]
fn a_log_keeps_its_rate_and_what_came_during_a_restart() {
    let (rig, wire) = (Rig::start(), Wire::new("eth0"));
    rig.run("app", reporter().map("ring", "log = { type = 'event', rate = 1 }"));
    rig.kill_daemon();
    (0..50).for_each(|_| wire.send(1));
    rig.start_daemon();
    let logged = |port| rig.log().matches(&format!("{{\"port\":{port},")).count();
    eventually("the backlog is logged", || logged(1) == 50);
    rig.reload();
    (0..100).for_each(|_| wire.send(2));
    eventually("each record is logged or counted", || {
        let count = |line: &str| -> Option<usize> {
            line.split_once(" records dropped")?.0.rsplit(' ').next()?.parse().ok()
        };
        rig.log().lines().filter_map(count).sum::<usize>() + logged(2) == 100
    });
    assert!((10..50).contains(&logged(2)));
}

#[test]
fn records_and_aya_log_reach_the_journal_as_fields() {
    let (rig, wire) = (Rig::without_daemon(), Wire::new("eth0"));
    // The rig's /run is its own.
    fs::create_dir_all("/run/systemd/journal").unwrap();
    let journal = UnixDatagram::bind("/run/systemd/journal/socket").unwrap();
    journal.set_read_timeout(Some(patience())).unwrap();
    rig.save("app", reporter().map("ring", "log = 'event'"));
    rig.save(
        "aya",
        App::new(paths::rust_example("logger")).link("log_packet", "interface = 'eth0'"),
    );
    let _daemon = Running::start(rig.daemon_command().env("JOURNAL_STREAM", "0:0"));
    let field = |name: &str, value: &str| {
        format!("{name}\n{}\0\0\0\0\0\0\0{value}\n", char::from(value.len() as u8))
    };
    let mut wanted = vec![
        [field("BPFAPP", "app"), field("EVENT_PORT", "5"), field("EVENT_NOTE", "a\n_PID=1")],
        [field("BPFAPP", "aya"), field("PRIORITY", "6"), "a packet of ".into()],
    ];
    let mut entry = [0; 4096];
    while !wanted.is_empty() {
        let length = journal.recv(&mut entry).unwrap();
        let entry = String::from_utf8_lossy(&entry[..length]);
        if entry.contains("is ready") {
            wire.send(5);
        }
        wanted.retain(|fields| !fields.iter().all(|field| entry.contains(field)));
    }
}

/// The page, once promtool has passed it.
fn scrape(rig: &Rig) -> String {
    let (mut stream, mut reply) = (TcpStream::connect(ADDRESS).unwrap(), String::new());
    stream.write_all(b"GET /metrics HTTP/1.1\r\n\r\n").unwrap();
    stream.read_to_string(&mut reply).unwrap();
    let page = reply.split_once("\r\n\r\n").unwrap().1;
    rig.write_scratch("page", page);
    let mut promtool = Command::new(paths::tool("promtool"));
    promtool.args(["check", "metrics"]).stdin(fs::File::open(rig.scratch("page")).unwrap());
    let checked = promtool.output().unwrap();
    assert!(checked.status.success(), "{checked:?}\n{page}");
    page.replace(r#"application="app",map="frames""#, "…")
}

#[test]
fn maps_and_states_are_metrics_while_an_address_is_set() {
    let (rig, wire) = (Rig::start(), Wire::new("eth0"));
    ip("link set lo up");
    let check = |metric: &str, most: u32, lines: &[&str]| {
        let settings = format!("metrics_address = '{ADDRESS}'\nmetrics_max_series = {most}");
        rig.write("etc/bpfapp/daemon.toml", settings);
        rig.run("app", reporter().map("frames", &format!("metric = '{metric}'")));
        let page = scrape(&rig);
        assert!(lines.iter().all(|line| page.lines().any(|found| found == *line)), "{page}");
    };
    rig.run("app", reporter());
    assert!(TcpStream::connect(ADDRESS).is_err());
    assert!([1, 1, 2].iter().all(|port| wire.probe(*port).is_some()));
    let ready = r#"bpfapp_application_state{application="app",state="ready"} 1"#;
    check("counter", 99, &[r#"ebpf_frames_total{…,port="1",slot="2"} 2"#, ready]);
    check("gauge", 99, &[r#"ebpf_frames{…,port="2",slot="2"} 1"#]);
    let buckets = [
        r#"ebpf_frames_bucket{…,port="1",le="3"} 0"#,
        r#"ebpf_frames_bucket{…,port="1",le="7"} 2"#,
    ];
    check("histogram", 99, &buckets);
    check("gauge", 1, &["bpfapp_metric_omitted_entries{…} 2"]);
    rig.write("etc/bpfapp/daemon.toml", "watch = true");
    rig.reload();
    assert!(TcpStream::connect(ADDRESS).is_err());
}

#[test]
fn bad_requests_and_a_silent_client_do_not_stop_a_scrape() {
    let rig = Rig::start_with(&format!("metrics_address = '{ADDRESS}'"));
    ip("link set lo up");
    rig.reload();
    let _silent = TcpStream::connect(ADDRESS).unwrap();
    let endless = format!("GET /{}", "a".repeat(8187));
    for (request, code) in [
        ("GET / HTTP/1.1\r\n\r\n", "404"),
        ("PUT /metrics HTTP/1.1\r\n\r\n", "405"),
        ("\0\r\n", "400"),
        (&endless, "431"),
    ] {
        let (mut stream, mut reply) = (TcpStream::connect(ADDRESS).unwrap(), String::new());
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut reply).unwrap();
        assert!(reply.starts_with(&format!("HTTP/1.1 {code}")), "{reply}");
    }
    let _taken = std::net::TcpListener::bind("127.0.0.1:9436").unwrap();
    rig.write("etc/bpfapp/daemon.toml", "metrics_address = '127.0.0.1:9436'");
    rig.ctl("reload").fails().says(&["cannot serve metrics", "9436"]);
    assert!(scrape(&rig).contains("bpfapp_applications 0"));
}

#[test]
fn a_log_or_metric_that_does_not_fit_its_map_is_refused() {
    let rig = Rig::without_daemon();
    for (map, line, cause) in [
        ("frames", "log = true", "not a ring or perf buffer"),
        ("ring", "log = 'nothing'", "no type"),
        ("ring", "metric = 'gauge'", "it is a ringbuf"),
        ("frames", "metric = { type = 'histogram', bucket = 'x' }", "no such number"),
        ("frames", "metric = { type = 'gauge', name = 'bpfapp_up' }", "not bpfapp_"),
    ] {
        rig.write_scratch("app.toml", reporter().map(map, line));
        rig.ctl("check app.toml").fails().says(&["app.toml", cause]);
    }
}

#[test]
fn top_counts_a_chain_as_one() {
    let (rig, wire) = (Rig::start(), Wire::new("eth0"));
    for name in ["a", "b"] {
        rig.run(name, App::guard(Hook::Xdp, "eth0"));
    }
    let traffic = wire.traffic();
    let rows = rig.ctl("top --json --interval 0.3").succeeds().json();
    assert_eq!(rows[0]["programs"], serde_json::json!(["a/guard_xdp", "b/guard_xdp"]));
    assert!(rows[0]["ns_per_run"].as_u64() > Some(0) && rows[1].is_null(), "{rows}");
    let id = rows[0]["id"].as_u64().unwrap();
    let runs = || {
        let mut programs = libbpf_rs::query::ProgInfoIter::default();
        programs.find(|program| u64::from(program.id) == id).unwrap().run_cnt
    };
    let counts = || {
        let before = runs();
        traffic.flow();
        runs() > before
    };
    let top = rig.ctl_in_background("top --count 99");
    eventually("the kernel counts", counts);
    drop(top);
    eventually("it stops counting once top is killed", || !counts());
}

#[test]
fn a_plan_names_the_maps_that_are_kept_and_changes_nothing() {
    let (rig, _wire, guard) = (Rig::start(), Wire::new("eth0"), App::guard(Hook::Xdp, "eth0"));
    rig.run("app", &guard);
    let pins = rig.pins();
    let plan = |app: App| {
        rig.write_scratch("app.toml", app);
        rig.ctl("plan app.toml")
    };
    plan(guard.clone().tag(2)).succeeds().says(&["replace   program", "keep      map      hits"]);
    plan(guard.clone().version("guard_wide")).fails().says(&["app.toml", "on_change"]);
    plan(guard.map("hits", "max_entries = 9\non_change = 'copy'"))
        .says(&["copy      map      hits"]);
    assert_eq!(rig.pins(), pins);
    assert!(!rig.path("etc/bpfapp/control.d/app.toml").exists());
}

#[test]
fn doctor_names_what_the_kernel_has_and_foreign_programs() {
    let (rig, _wire) = (Rig::start(), Wire::new("eth0"));
    let _foreign = [Hook::Xdp, Hook::Ingress].map(|hook| Foreign::link(hook, "eth0"));
    rig.submit("a", App::guard(Hook::Xdp, "eth0"));
    rig.run("b", App::guard(Hook::Ingress, "eth0"));
    rig.ctl("doctor").succeeds().says(&["hooks: 2", "instead of ours", "after ours"]);
    assert_eq!(rig.ctl("doctor --json").json()["map_types"]["ringbuf"], true);
}
