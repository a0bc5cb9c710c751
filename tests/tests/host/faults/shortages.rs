//! The machine runs short of something. The status says so, others are spared, and it heals by itself.

use std::{fs, path::Path, process::Command, time::Duration};

use bpfapp_tests::{Hook::*, *};
use nix::{
    mount::{MsFlags, mount},
    sys::signal::Signal,
};

fn mount_tmpfs(path: &Path, flags: MsFlags) {
    fs::create_dir_all(path).unwrap();
    mount(Some("tmpfs"), path, Some("tmpfs"), flags, Some("size=1m")).unwrap();
}

fn fill(disk: &Path) {
    fs::write(disk.join("filler"), vec![0; 2 << 20]).unwrap_err();
}

fn free(disk: &Path) {
    fs::remove_file(disk.join("filler")).unwrap();
}

fn protect(disk: &Path) {
    mount_tmpfs(disk, MsFlags::MS_REMOUNT | MsFlags::MS_RDONLY);
}

fn unprotect(disk: &Path) {
    mount_tmpfs(disk, MsFlags::MS_REMOUNT);
}

type Trouble = (fn(&Path), fn(&Path), &'static str);

fn a_store_that_cannot_be_written_stops_only_changes((spoil, mend, cause): Trouble) {
    let rig = Rig::without_daemon();
    let disk = rig.path("var");
    mount_tmpfs(&disk, MsFlags::empty());
    rig.start_daemon();
    let wire = Wire::new("eth0");
    rig.run("a", App::guard(Xdp, "eth*"));
    rig.run("b", App::guard(Xdp, "eth*").tag(2));
    let traffic = wire.traffic();

    spoil(&disk);
    rig.submit("b", App::guard(Xdp, "eth*").tag(3))
        .is("degraded")
        .is_enforced(true)
        .says(&["var/lib/bpfapp", cause]);
    rig.status("a").is("ready");
    Wire::new("eth1").until_trail(&[1, 2]);
    rig.restart_daemon();
    rig.until("b", "degraded");
    traffic.saw_only(&[&[1, 2]]);

    rig.power_off();
    let wire = Wire::new("eth0");
    rig.start_daemon();
    wire.until_trail(&[1, 2]);
    rig.until("a", "ready");
    mend(&disk);
    wire.until_trail(&[1, 3]);
    rig.until("b", "ready");
}

cases!(a_store_that_cannot_be_written_stops_only_changes:
    full = (fill, free, "No space"),
    read_only = (protect, unprotect, "Read-only"),
);

fn apply_is_refused_whole_if_its_file_cannot_be_kept((spoil, mend, cause): Trouble) {
    let rig = Rig::without_daemon();
    let disk = rig.path("etc");
    mount_tmpfs(&disk, MsFlags::empty());
    rig.start_daemon();
    let wire = Wire::new("eth0");
    rig.write_scratch("old/app.toml", App::guard(Xdp, "eth0"));
    rig.write_scratch("new/app.toml", App::guard(Xdp, "eth0").version("guard_v2"));
    rig.ctl("apply old/app.toml").succeeds();
    let (kept, traffic) = (files::list(disk.join("bpfapp")), wire.traffic());
    spoil(&disk);
    rig.ctl("apply new/app.toml").fails().says(&["control.d", cause]);
    assert_eq!(files::list(disk.join("bpfapp")), kept);
    traffic.saw_only(&[&[1]]);
    mend(&disk);
    rig.ctl("apply new/app.toml").succeeds();
}

cases!(apply_is_refused_whole_if_its_file_cannot_be_kept:
    full = (fill, free, "No space"),
    read_only = (protect, unprotect, "Read-only"),
);

fn limit_descriptors(daemon: Process, limit: usize) {
    let mut command = Command::new("prlimit");
    Running::start(command.arg(format!("--pid={}", daemon.0)).arg(format!("--nofile={limit}:")))
        .finish()
        .succeeds();
}

#[test]
fn running_out_of_descriptors_at_any_point_detaches_nothing() {
    let rig = Rig::start_with("audit_interval = 0.05");
    let wire = Wire::new("eth0");
    let both = |tag| App::guard(Xdp, "eth*").link("guard_tc", Ingress.on("eth*")).tag(tag);
    rig.run("a", both(100).global("port", 0));
    rig.run("b", both(1));
    let (ids, traffic) = (rig.ids("a"), wire.traffic());
    for spare in 0..8 {
        eventually("the workers have gone", || spare % 4 != 0 || rig.other_processes().is_empty());
        let tag = 2 + spare as u8;
        limit_descriptors(rig.daemon(), rig.daemon().descriptors() + spare);
        rig.save("b", both(tag));
        let late = Wire::new(&format!("eth{tag}"));
        throughout(Duration::from_millis(300), "both stay on", || wire.trail().len() == 4);
        limit_descriptors(rig.daemon(), 1024);
        wire.until_trail(&[100, tag, 100, tag]);
        late.until_trail(&[100, tag, 100, tag]);
        rig.until("b", "ready");
    }
    assert!(rig.log().contains("Too many open files"));
    let seen = traffic.had_no_gap();
    assert_eq!(rig.hits("b", BLOCKED), seen.sent);
    assert_eq!(rig.ids("a"), ids);
    rig.status("a").is("ready");
}

#[test]
fn running_out_of_descriptors_keeps_the_link_to_a_cgroup() {
    let (rig, slice) = (Rig::start(), Cgroup::slice());
    let link = format!("cgroup = {:?}", slice.path());
    rig.run("app", App::fixture("cgroup").global("verdict", 0).link("on_device", link));
    let links = rig.link_ids("app");
    eventually("the workers have gone", || rig.other_processes().is_empty());
    // The limit is on their numbers, which have gaps.
    let count = rig.daemon().descriptors();
    for limit in count - 6..count + 4 {
        limit_descriptors(rig.daemon(), limit);
        rig.daemon().signal(Signal::SIGHUP);
        throughout(Duration::from_millis(150), "it is ruled", || !slice.can(": </dev/zero"));
        limit_descriptors(rig.daemon(), 1024);
    }
    assert!(rig.log().contains("Too many open files"));
    rig.ctl("reload").succeeds();
    assert_eq!(rig.link_ids("app"), links);
}

#[test]
fn file_events_that_overflow_the_queue_cause_a_rescan() {
    let rig = Rig::start_with("audit_interval = 3600");
    let wire = Wire::new("eth0");
    for (name, tag) in [("edited", 1), ("gone", 2), ("kept", 3)] {
        rig.run(name, App::guard(Xdp, "eth0").tag(tag));
    }
    let (ids, traffic) = (rig.ids("kept"), wire.traffic());
    rig.daemon().signal(Signal::SIGSTOP);
    let capacity = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
    for number in 0..=capacity.trim().parse::<u32>().unwrap() {
        // The kernel merges an event with the same one before it.
        fs::write(rig.drop_in("noise").with_extension((number % 2).to_string()), "").unwrap();
    }
    rig.save("edited", App::guard(Xdp, "eth0").tag(4));
    rig.save("new", App::guard(Xdp, "eth0").tag(5));
    fs::remove_file(rig.drop_in("gone")).unwrap();
    rig.daemon().signal(Signal::SIGCONT);
    wire.until_trail(&[4, 3, 5]);
    assert_eq!(rig.ids("kept"), ids);
    traffic.had_no_gap();
}
