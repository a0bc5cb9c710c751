//! A map that the machine has no memory for.

use std::fs;

use bpfapp_tests::{Hook::*, *};

#[test]
fn a_map_that_is_too_large_fails_only_its_own_change() {
    let (rig, wire) = (Rig::start_in_guest(), Wire::new("eth0"));
    let sized = |entries: u32| {
        App::guard(Xdp, "eth0")
            .tag(2)
            .map("hits", &format!("max_entries = {entries}\non_change = 'copy'"))
    };
    rig.run("a", App::guard(Xdp, "eth0"));
    rig.run("b", sized(16));
    let (daemon, traffic) = (rig.daemon(), wire.traffic());
    // Its table of buckets alone takes 2 GB, which is all that the guest has.
    rig.submit("b", sized(1 << 27)).is("degraded").is_enforced(true).says(&["map hits", "memory"]);
    rig.submit("b", sized(u32::MAX)).is("degraded").is_enforced(true).says(&["map hits"]);
    rig.status("a").is("ready");
    traffic.saw_only(&[&[1, 2]]);
    rig.run("b", sized(1024));
    assert_eq!((rig.map("b", "hits").max_entries(), rig.daemon()), (1024, daemon));
}

/// The limit is a cgroup's, as `MemoryMax=` sets it, so that the other tests keep their memory.
#[test]
fn a_map_is_made_with_no_edit_once_the_memory_is_back() {
    let (rig, wire, slice) = (Rig::start_in_guest(), Wire::new("eth0"), Cgroup::slice());
    rig.run("a", App::guard(Xdp, "eth0"));
    rig.run("b", App::guard(Xdp, "eth0").tag(2));
    eventually("the workers have gone", || rig.other_processes().is_empty());
    let (daemon, traffic, ballast) = (rig.daemon(), wire.traffic(), rig.scratch("ballast"));
    fs::write(slice.path().with_file_name("cgroup.subtree_control"), "+memory").unwrap();
    fs::write(slice.path().join("memory.max"), "160M").unwrap();
    // Each attempt fills the cgroup for a moment, and the kernel would kill whoever allocates then.
    fs::write(format!("/proc/{}/oom_score_adj", daemon.0), "-1000").unwrap();
    slice.add(daemon.0);
    assert!(slice.can(&format!("fallocate --length 120M {ballast:?}")));

    // It takes 80 MB.
    let large =
        App::guard(Xdp, "eth0").tag(3).map("hits", "max_entries = 1048576\non_change = 'copy'");
    rig.submit("b", large).is("degraded").is_enforced(true).says(&["map hits", "memory"]);
    rig.status("a").is("ready");
    assert_eq!(wire.trail(), [1, 2]);

    fs::remove_file(ballast).unwrap();
    wire.until_trail(&[1, 3]);
    assert_eq!(rig.until("b", "ready").message(), "");
    traffic.saw_only(&[&[1, 2], &[1, 3]]);
    assert_eq!((rig.map("b", "hits").max_entries(), rig.daemon()), (1 << 20, daemon));
    // Dropping the slice would kill it.
    rig.stop_daemon();
}
