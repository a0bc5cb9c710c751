//! A map that the machine has no memory for.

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
