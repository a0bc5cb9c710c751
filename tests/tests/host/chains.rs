//! Several programs on one hook.

use bpfapp_tests::{Hook::*, *};
use serde_json::{Value, json};

/// A guard on eth0 that stamps `tag`, has it as its priority, and drops nothing.
fn member(hook: Hook, tag: u8) -> App {
    member_at(hook, tag, tag.into())
}

fn member_at(hook: Hook, tag: u8, priority: u32) -> App {
    App::guard(hook, "eth0").tag(tag).global("port", 0).with(format!("priority = {priority}"))
}

/// A member that drops the blocked port.
fn firewall(hook: Hook, tag: u8) -> App {
    member(hook, tag).global("port", BLOCKED)
}

#[track_caller]
fn run_all<const N: usize>(rig: &Rig, apps: [(&str, App); N]) {
    for (name, app) in apps {
        rig.save(name, app);
    }
    rig.ctl("reload").succeeds();
}

#[test]
fn a_lone_xdp_program_is_attached_as_it_is() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    run_all(&rig, [("a", member(Xdp, 1))]);
    let (lone, id) = (wire.attachment(), rig.program_id("a", "guard_xdp"));
    assert_eq!(lone.program, id);

    run_all(&rig, [("b", member(Xdp, 2))]);
    let chain = wire.attachment().program;
    assert_ne!(chain, id);

    rig.delete("b");
    assert_eq!(wire.attachment(), lone);
    eventually("the chain is gone", || !kernel::has_program(chain));
}

#[test]
fn a_lone_tc_program_is_loaded_once_and_still_follows_an_edit_of_proceed_on() {
    let rig = Rig::start();
    let wire = Wire::new("eth0").at(Ingress);
    let _filter = Foreign::tc_filter(Ingress, "eth0");
    let is_attached = |id| wire.attachments().iter().any(|it| it.program == id);
    run_all(&rig, [("a", member(Ingress, 1))]);
    let id = rig.program_id("a", "guard_tc");
    assert!(is_attached(id));
    assert_eq!(wire.trail(), [1, FOREIGN]);

    run_all(&rig, [("a", member(Ingress, 1).with("proceed_on = []"))]);
    assert_eq!((wire.trail(), rig.program_id("a", "guard_tc")), (vec![1], id));

    run_all(&rig, [("a", member(Ingress, 1))]);
    assert!(is_attached(id));
    assert_eq!(wire.trail(), [1, FOREIGN]);
}

fn members_run_by_priority_then_name_and_the_status_shows_it(hook: Hook) {
    let rig = Rig::start();
    let wire = Wire::new("eth0").at(hook);
    let by_default = App::guard(hook, "eth0").tag(3);
    run_all(
        &rig,
        [
            ("alpha", member_at(hook, 4, 1001)),
            ("delta", member_at(hook, 2, 1000)),
            ("gamma", by_default),
        ],
    );
    run_all(&rig, [("omega", member_at(hook, 1, 5))]);
    assert_eq!(wire.trail(), [1, 2, 3, 4]);

    let order = [("omega", 5), ("delta", 1000), ("gamma", 1000), ("alpha", 1001)];
    let chain = order.map(|(application, priority)| {
        json!({ "application": application, "program": hook.guard(), "priority": priority, "inlined": true })
    });
    assert_eq!(rig.status("gamma").link()["chain"], json!(chain));
    let text = rig.ctl("status gamma").succeeds().stdout;
    let places =
        order.map(|(application, _)| text[text.find("omega").unwrap()..].find(application));
    assert!(places.is_sorted(), "{text}");
}

on_xdp_and_tc!(members_run_by_priority_then_name_and_the_status_shows_it);

fn a_verdict_ends_the_chain_unless_it_is_in_proceed_on(hook: Hook) {
    let rig = Rig::start();
    let wire = Wire::new("eth0").at(hook);
    let (pass, drop) = if hook == Xdp { ("pass", "drop") } else { ("ok", "shot") };
    run_all(&rig, [("a", firewall(hook, 1)), ("b", member(hook, 2))]);
    assert!(wire.blocks());
    assert_eq!((rig.hits("a", BLOCKED), rig.hits("b", BLOCKED)), (1, 0));

    run_all(&rig, [("a", firewall(hook, 1).with(format!("proceed_on = ['{drop}']")))]);
    assert_eq!(wire.probe(BLOCKED).unwrap().trail, [1, 2]);
    assert_eq!(wire.trail(), [1]);

    // With no one to proceed to, an XDP verdict stands and a TC verdict becomes unspec.
    run_all(&rig, [("b", firewall(hook, 2).with(format!("proceed_on = ['{pass}', '{drop}']")))]);
    assert_eq!(wire.blocks(), hook == Xdp);
}

on_xdp_and_tc!(a_verdict_ends_the_chain_unless_it_is_in_proceed_on);

#[test]
fn an_xdp_verdict_out_of_range_does_not_proceed() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    // Modulo 32 or 64, it would be XDP_PASS.
    run_all(&rig, [("a", firewall(Xdp, 1).global("xdp_verdict", 66)), ("b", member(Xdp, 2))]);
    assert!(wire.blocks());
    assert_eq!(rig.hits("b", BLOCKED), 0);
}

fn all_of_a_long_chain_runs((hook, length): (Hook, u8)) {
    let rig = Rig::without_daemon();
    let wire = Wire::new("eth0").at(hook);
    for tag in 1..length {
        rig.save(&format!("m{tag}"), member(hook, tag));
    }
    rig.save("last", firewall(hook, length));
    rig.start_daemon();
    rig.ctl("reload").succeeds();
    assert_eq!(wire.trail(), Vec::from_iter(1..=length));
    assert!(wire.blocks());
    assert_eq!((rig.hits("m1", BLOCKED), rig.hits("last", BLOCKED)), (1, 1));

    // Segments must outlive the descriptors of the daemon that made them.
    let traffic = wire.traffic();
    rig.delete("m1");
    rig.kill_daemon();
    traffic.saw_only(&[&Vec::from_iter(1..=length), &Vec::from_iter(2..=length)]);
}

cases!(all_of_a_long_chain_runs: xdp_11 = (Xdp, 11), tc_11 = (Ingress, 11), xdp_64 = (Xdp, 64));

#[test]
fn interfaces_with_the_same_members_share_one_loaded_chain() {
    let rig = Rig::start();
    let [eth0, eth1] = ["eth0", "eth1"].map(Wire::new);
    run_all(&rig, [("a", App::guard(Xdp, "eth*")), ("b", App::guard(Xdp, "eth*").tag(2))]);
    let shared = eth0.attachment();
    assert_eq!(eth1.attachment().program, shared.program);

    run_all(&rig, [("c", App::guard(Xdp, "eth1").tag(3))]);
    assert_eq!(eth0.attachment(), shared);
    assert_eq!([eth0.trail(), eth1.trail()], [&[1, 2][..], &[1, 2, 3]]);
}

fn each_change_is_one_swap_under_traffic(hook: Hook) {
    let rig = Rig::start();
    let wire = Wire::new("eth0").at(hook);
    run_all(&rig, [("firewall", firewall(hook, 30))]);
    let (link, ids) = (wire.attachment().link, rig.ids("firewall"));
    let traffic = wire.traffic();
    for (name, app) in [
        ("first", member(hook, 10)),
        ("restless", member(hook, 20)),
        ("restless", member_at(hook, 20, 40)),
        ("restless", member_at(hook, 21, 40)),
    ] {
        run_all(&rig, [(name, app)]);
        traffic.flow();
    }
    rig.delete("first");
    let seen = traffic.saw_only(&[
        &[30],
        &[10, 30],
        &[10, 20, 30],
        &[10, 30, 20],
        &[10, 30, 21],
        &[30, 21],
    ]);
    assert_eq!(rig.hits("firewall", BLOCKED), seen.sent);
    assert_eq!((wire.attachment().link, rig.ids("firewall")), (link, ids));
}

on_xdp_and_tc!(each_change_is_one_swap_under_traffic);

#[test]
fn a_member_that_fails_is_the_only_one_reported() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    run_all(&rig, [("a", member(Xdp, 1)), ("c", firewall(Xdp, 3))]);
    let attachment = wire.attachment();

    rig.save("b", member(Xdp, 2).version("guard_broken"));
    rig.save("d", member(Xdp, 4).with("mode = 'generic'"));
    rig.submit("c", firewall(Xdp, 3).version("guard_broken"));
    let states: Vec<Value> =
        rig.statuses().iter().map(|status| json!([status["name"], status["state"]])).collect();
    assert_eq!(
        json!(states),
        json!([["a", "ready"], ["b", "failed"], ["c", "degraded"], ["d", "failed"]])
    );
    assert_eq!(wire.attachment(), attachment);
    assert_eq!(wire.trail(), [1, 3]);
}

fn a_chain_is_adopted_and_can_be_changed_with_its_objects_gone(hook: Hook) {
    let rig = Rig::start();
    let wire = Wire::new("eth0").at(hook);
    let object = rig.scratch("member.o");
    files::copy(paths::fixture("guard"), &object);
    run_all(
        &rig,
        [("a", member(hook, 1).bytecode(&object)), ("c", firewall(hook, 3).bytecode(&object))],
    );
    let attachment = wire.attachment();
    let traffic = wire.traffic();

    rig.kill_daemon();
    std::fs::remove_file(object).unwrap();
    rig.start_daemon();
    rig.reload();
    assert_eq!(wire.attachment(), attachment);

    rig.run("b", member(hook, 2));
    traffic.flow();
    rig.delete("a");
    let seen = traffic.saw_only(&[&[1, 3], &[1, 2, 3], &[2, 3]]);
    assert_eq!(rig.hits("c", BLOCKED), seen.sent);
}

on_xdp_and_tc!(a_chain_is_adopted_and_can_be_changed_with_its_objects_gone);

#[test]
fn frags_members_see_jumbo_frames_and_one_that_cannot_is_refused() {
    let rig = Rig::start();
    let wire = Wire::with_mtu("eth0", 9000).with_frames_of(9014);
    let frags = |tag| App::fixture("guard").tag(tag).link("guard_frags", Xdp.on("eth0"));
    run_all(&rig, [("a", frags(1)), ("b", frags(2))]);
    let attachment = wire.attachment();
    assert_eq!(attachment.mode, "native");
    let frame = wire.probe(OPEN).unwrap();
    assert_eq!((frame.trail, frame.length), (vec![1, 2], 9014));

    rig.submit("narrow", member(Xdp, 3)).is("failed").says(&["guard_xdp", "frags"]);
    rig.status("a").is("ready");
    assert_eq!(wire.attachment(), attachment);
}

#[test]
fn frags_and_plain_members_mix_at_an_ordinary_mtu() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    let frags = App::fixture("guard").tag(2).link("guard_frags", Xdp.on("eth0"));
    run_all(&rig, [("plain", member(Xdp, 1)), ("frags", frags)]);
    assert_eq!(wire.trail(), [1, 2]);
}

#[test]
fn a_tail_call_works_its_drop_counts_and_the_next_member_runs() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    let tail =
        App::fixture("tail").program("callee").link("entry", Xdp.on("eth0")).with("priority = 2");
    run_all(&rig, [("a", member(Xdp, 1)), ("b", tail), ("c", member(Xdp, 3))]);
    assert_eq!(wire.trail(), [1, 40, 41, 3]);
    assert!(wire.blocks());
    assert_eq!(rig.hits("c", BLOCKED), 0);
    let status = rig.status("b");
    assert_eq!(
        [0, 1, 2].map(|at| status.link()["chain"][at]["inlined"] == true),
        [true, false, true]
    );
}

#[test]
fn a_member_may_resize_the_frame_in_any_position() {
    let rig = Rig::start();
    let wire = Wire::new("eth0").with_frames_of(300);
    run_all(&rig, [("a", member(Xdp, 10)), ("c", member(Xdp, 30))]);
    for (priority, trail) in [(5, [60, 10, 30]), (20, [10, 60, 30]), (40, [10, 30, 60])] {
        let trim = App::fixture("mover")
            .link("trim", Xdp.on("eth0"))
            .with(format!("priority = {priority}"));
        run_all(&rig, [("b", trim)]);
        let frame = wire.probe(OPEN).unwrap();
        assert_eq!((frame.trail, frame.length), (trail.to_vec(), 292));
    }
}

fn a_member_may_redirect(hook: Hook) {
    let rig = Rig::start();
    let [wire, exit] = ["eth0", "exit"].map(Wire::new);
    // A native redirect into a veth would need a program on its far end.
    let (program, mode) =
        if hook == Xdp { ("divert_xdp", ", mode = 'generic'") } else { ("divert_tc", "") };
    let link = format!("{}{mode}", hook.on("eth0"));
    let guard = |tag| App::fixture("guard").tag(tag).link(hook.guard(), &link);
    let divert =
        App::fixture("mover").global("exit_ifindex", kernel::ifindex("exit")).link(program, &link);
    run_all(&rig, [("a", guard(1)), ("b", divert), ("c", guard(3))]);
    assert_eq!(wire.probe(OPEN), None);
    assert_eq!(exit.next_outgoing().unwrap().trail, [1, 61]);
    assert_eq!(wire.trail(), [1, 61, 3]);
}

on_xdp_and_tc!(a_member_may_redirect);

fn tc_act_ok_bypasses_neither_the_next_member_nor_a_tc_filter(hook: Hook) {
    let rig = Rig::start();
    let wire = Wire::new("eth0").at(hook);
    let _filter = Foreign::tc_filter(hook, "eth0");
    let theirs = wire.attachments();

    run_all(&rig, [("a", member(hook, 1))]);
    assert_eq!(wire.trail(), [1, FOREIGN]);
    run_all(&rig, [("b", member(hook, 2))]);
    assert_eq!(wire.trail(), [1, 2, FOREIGN]);

    rig.delete("a");
    rig.delete("b");
    assert_eq!(wire.trail(), [FOREIGN]);
    assert_eq!(wire.attachments(), theirs);
}

cases!(tc_act_ok_bypasses_neither_the_next_member_nor_a_tc_filter: ingress = Ingress, egress = Egress);

#[test]
fn a_tc_filter_added_later_at_our_priority_runs_after_the_chain() {
    let rig = Rig::start_with("audit_interval = 0.5");
    let wire = Wire::new("eth0").at(Ingress);
    run_all(&rig, [("a", member(Ingress, 1))]);
    let filter = Foreign::tc_filter(Ingress, "eth0");
    wire.until_trail(&[1, FOREIGN]);
    rig.delete("a");
    assert_eq!(wire.attachment().program, filter.id);
}

#[test]
fn a_mix_with_frags_runs_where_the_driver_has_no_xdp() {
    let rig = Rig::start();
    let app = App::guard(Xdp, "lo").link("guard_frags", Xdp.on("lo"));
    assert_eq!(rig.run("app", app).links()[0]["mode"], "generic");
    assert_eq!(kernel::attachments("lo", Xdp).len(), 1);
}
