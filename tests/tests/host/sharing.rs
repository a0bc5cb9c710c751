//! Maps that applications share. The owner guards eth0 and the user eth1, and both count in `hits`.

use bpfapp_tests::{Hook::*, *};

fn owner() -> App {
    App::guard(Xdp, "eth0")
}

fn user() -> App {
    App::guard(Xdp, "eth1").map("hits", "from = 'owner'")
}

fn start() -> (Rig, [Wire; 2]) {
    let rig = Rig::start();
    (rig, ["eth0", "eth1"].map(Wire::new))
}

/// A frame on each wire, counted in one map.
#[track_caller]
fn both_count_up_to(total: u64, rig: &Rig, wires: &[Wire; 2]) {
    assert!(wires.iter().all(Wire::blocks));
    assert_eq!([rig.hits("owner", BLOCKED), rig.hits("user", BLOCKED)], [total; 2]);
}

#[test]
fn a_user_that_comes_first_waits_for_its_owner() {
    let (rig, wires) = start();
    rig.write_scratch("user.toml", user());
    rig.ctl("apply user.toml").succeeds();
    rig.status("user").is("waiting").is_enforced(false).says(&["owner"]);
    assert!(wires[1].is_bare());
    rig.save("owner", owner());
    rig.until("user", "ready");
    both_count_up_to(2, &rig, &wires);
}

#[test]
fn the_map_stays_one_through_upgrades_a_restart_and_its_owner_s_absence() {
    let (rig, wires) = start();
    rig.run("owner", owner());
    rig.run("user", user());
    let program = rig.program_id("user", "guard_xdp");
    rig.run("owner", owner().version("guard_v2"));
    both_count_up_to(2, &rig, &wires);
    assert_eq!(rig.program_id("user", "guard_xdp"), program);

    rig.delete("owner");
    rig.restart_daemon();
    rig.run("user", user().tag(2));
    assert!(wires[1].blocks());
    rig.run("owner", owner());
    both_count_up_to(5, &rig, &wires);
}

#[test]
fn after_a_reboot_users_share_with_their_owner_or_without_it() {
    let (rig, _wires) = start();
    rig.run("owner", owner());
    rig.run("user", user());
    rig.run(
        "another",
        App::fixture("guard").program("guard_tc").map("hits", "from = 'owner/hits'"),
    );
    for holders in [&["another", "owner", "user"][..], &["another", "user"]] {
        if !holders.contains(&"owner") {
            rig.delete("owner");
        }
        rig.power_off();
        let _wires = ["eth0", "eth1"].map(Wire::new);
        rig.start_daemon();
        holders.iter().for_each(|holder| drop(rig.until(holder, "ready")));
        let id = |holder| rig.map(holder, "hits").id();
        eventually("all have one map", || holders.iter().all(|holder| id(holder) == id("user")));
    }
}

#[test]
fn users_follow_a_recreated_map_and_the_pin_leads_to_it() {
    let (rig, wires) = start();
    rig.run("owner", owner());
    rig.run("user", user());
    both_count_up_to(2, &rig, &wires);
    let resized = |how| owner().map("hits", &format!("max_entries = 99\non_change = '{how}'"));
    rig.submit("owner", resized("copy")).is("degraded").says(&["user", "recreate"]);
    rig.run("owner", resized("recreate"));
    eventually("the user has the new map", || rig.map("user", "hits").max_entries() == 99);
    both_count_up_to(2, &rig, &wires);
}

#[test]
fn a_user_with_another_idea_of_the_map_is_refused_or_keeps_the_old_one() {
    let (rig, wires) = start();
    rig.run("owner", owner());
    rig.submit("user", user().version("guard_wide")).is("failed").says(&["hits", "owner", "value"]);
    rig.run("user", user());
    rig.run("owner", owner().version("guard_wide").map("hits", "on_change = 'recreate'"));
    rig.until("user", "degraded").is_enforced(true);
    assert!(wires[1].blocks());
    rig.run("user", user().version("guard_wide"));
    both_count_up_to(2, &rig, &wires);
    let wrong_name = App::guard(Xdp, "eth1").map("hits", "from = 'owner/hit'");
    rig.submit("third", wrong_name).is("failed").says(&["no map \"hit\""]);
}

#[test]
fn a_user_that_stops_sharing_gets_a_map_of_its_own() {
    let (rig, _wires) = start();
    rig.run("owner", owner());
    rig.run("user", user());
    rig.run("user", App::guard(Xdp, "eth1"));
    assert_ne!(rig.map("user", "hits").id(), rig.map("owner", "hits").id());
}

#[test]
fn objects_that_pin_by_name_share_only_when_told_to() {
    let rig = Rig::start();
    let filter = || App::new(paths::debian_xdp_tool("xdpfilt_alw_udp")).program("xdpfilt_alw_udp");
    rig.run("a", filter());
    rig.run("b", filter());
    rig.run("c", filter().map("filter_ports", "from = 'a'"));
    let [a, b, c] = ["a", "b", "c"].map(|app| rig.map(app, "filter_ports").id());
    assert!(a != b && a == c);
}

#[test]
fn an_owner_that_comes_back_and_is_refused_leaves_the_map_as_it_was() {
    let (rig, wires) = start();
    rig.run("owner", owner());
    rig.run("user", user());
    rig.delete("owner");
    assert!(wires[1].blocks());
    rig.submit("owner", owner().map("hits", "max_entries = 99"))
        .is("failed")
        .says(&["user", "recreate"]);
    let _foreign = Foreign::link(Xdp, "eth0");
    rig.write_scratch(
        "owner.toml",
        owner().map("hits", "entries = [{ key = 1, value.packets = 5 }]"),
    );
    rig.ctl("apply owner.toml").fails().says(&["foreign_xdp"]);
    assert_eq!([1, BLOCKED].map(|port| rig.hits("user", port)), [0, 1]);
}
