//! Each kind of change, with a kill or a shortage at each of its steps in turn, under traffic.

use std::{
    collections::BTreeSet,
    fs,
    sync::atomic::{AtomicU32, Ordering},
};

use bpfapp_tests::{Hook::*, *};

/// A state of `app`, and the trails of eth0 and eth1 in it.
struct Side {
    app: Option<App>,
    trails: [&'static [u8]; 2],
}

struct Change {
    before: Side,
    after: Side,
    /// It shares eth0's two hooks, runs first and stamps 100.
    has_neighbour: bool,
    /// The requests that it takes where there is no TCX.
    clsact_steps: &'static [&'static str],
}

fn guard(interface: &str, tag: u8) -> App {
    App::guard(Xdp, interface).link("guard_tc", Ingress.on(interface)).tag(tag)
}

fn side(app: impl Into<Option<App>>, eth0: &'static [u8], eth1: &'static [u8]) -> Side {
    Side { app: app.into(), trails: [eth0, eth1] }
}

fn create() -> Change {
    Change {
        before: side(None, &[], &[]),
        after: side(guard("eth0", 1), &[1, 1], &[]),
        has_neighbour: false,
        clsact_steps: &["qdisc_add", "filter_put"],
    }
}

fn remove() -> Change {
    let Change { before, after, has_neighbour, .. } = create();
    Change { before: after, after: before, has_neighbour, clsact_steps: &["filter_delete"] }
}

fn upgrade() -> Change {
    let after = side(guard("eth0", 2).version("guard_v2"), &[2, 2], &[]);
    Change { after, clsact_steps: &["filter_put"], ..remove() }
}

fn relink() -> Change {
    let (before, after) = (create().after, side(guard("eth*", 1), &[1, 1], &[1, 1]));
    Change { before, after, ..create() }
}

fn chain() -> Change {
    let before = side(guard("eth0", 1), &[100, 1, 100, 1], &[]);
    let first =
        App::guard(Xdp, "eth0").with("priority = 1").link("guard_tc", Ingress.on("eth0")).tag(2);
    Change { before, after: side(first, &[2, 100, 100, 2], &[]), has_neighbour: true, ..upgrade() }
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Apply,
    Save,
}

/// What a state leaves in the kernel and on disk.
#[derive(Debug, PartialEq)]
struct Footprint {
    pins: usize,
    maps: usize,
    files: Vec<String>,
}

struct Scene {
    wires: [Wire; 2],
    way: Way,
    /// The size of our `hits`, and of no other test's. A program that leaks keeps one.
    size: u32,
    rig: Rig,
    /// The daemon dies with it, so it goes last.
    tripwire: Tripwire,
}

impl Scene {
    fn new(way: Way) -> Self {
        static SIZE: AtomicU32 = AtomicU32::new(5000);
        let rig = Rig::without_daemon();
        rig.write("etc/bpfapp/daemon.toml", "watch = false");
        let (wires, tripwire) = (["eth0", "eth1"].map(Wire::new), Tripwire::default());
        rig.start_daemon_behind(&tripwire);
        Self { wires, tripwire, way, size: SIZE.fetch_add(1, Ordering::Relaxed), rig }
    }

    fn ask_for(&self, side: &Side, description: &str) -> Outcome {
        let (rig, size) = (&self.rig, self.size);
        let hits =
            format!("max_entries = {size}\nentries = [{{ key = 1, value = {{ packets = 7 }} }}]");
        let text = side
            .app
            .clone()
            .map(|app| format!("description = '{description}'\n{}", app.map("hits", &hits)));
        match (self.way, text) {
            (Way::Apply, Some(text)) => {
                rig.write_scratch("app.toml", text);
                return rig.ctl("apply app.toml");
            }
            (Way::Apply, None) => return rig.ctl("remove app"),
            (Way::Save, Some(text)) => rig.save("app", text),
            (Way::Save, None) => drop(fs::remove_file(rig.drop_in("app"))),
        }
        rig.ctl("reload")
    }

    fn footprint(&self) -> Footprint {
        Footprint {
            pins: self.rig.pins().len(),
            maps: kernel::maps_of_size(self.size),
            files: files::list(self.rig.path("etc")),
        }
    }

    /// Waits until the status has settled, and returns whether it names the new version.
    fn settle(&self, change: &Change, what: &str) -> bool {
        let mut status = None;
        eventually(&format!("it has settled {what}"), || {
            let all = self.rig.statuses();
            let is_settled = all.iter().all(|status| status["state"] == "ready");
            status = all.into_iter().find(|status| status.name() == "app");
            is_settled
        });
        status.map_or(change.after.app.is_none(), |status| status["description"] == "after")
    }
}

fn it_is_whole_after_a_mishap_at_any_step((change, way, mishap): (Change, Way, Mishap)) {
    let scene = Scene::new(way);
    let Scene { rig, wires, tripwire, .. } = &scene;
    if change.has_neighbour {
        rig.run("ahead", guard("eth0", 100).global("port", 0));
    }
    let [after, before] =
        [(&change.after, "after"), (&change.before, "before")].map(|(side, name)| {
            scene.ask_for(side, name);
            let maps = usize::from(side.app.is_some());
            eventually("old maps are freed", || scene.footprint().maps == maps);
            scene.footprint()
        });
    let descriptors = rig.daemon().descriptors_but_sockets();
    let stays = change.before.app.is_some() && change.after.app.is_some();
    let traffic = stays.then(|| wires[0].traffic());

    let mut steps = Vec::new();
    loop {
        // The daemon leaves its qdisc, and would never be seen to add one again.
        for (name, _) in
            ["eth0", "eth1"].iter().zip(change.before.trails).filter(|it| it.1.is_empty())
        {
            if tc(&format!("qdisc show dev {name}")).contains("clsact") {
                tc(&format!("qdisc delete dev {name} clsact"));
            }
        }
        tripwire.arm(mishap, rig.daemon());
        let outcome = scene.ask_for(&change.after, "after");
        let Some(step) = tripwire.disarm() else { break };
        let what = format!("after step {} ({step}), where {outcome}", steps.len());
        steps.push(step);
        if mishap == Mishap::Kill {
            rig.start_daemon_behind(tripwire);
        }
        if change.after.app.is_none() {
            // A file that has gone would count as deleted only after two seconds.
            rig.reload();
        }
        let is_new = scene.settle(&change, &what);
        let (side, footprint) =
            if is_new { (&change.after, &after) } else { (&change.before, &before) };
        assert_eq!(wires.each_ref().map(Wire::trail), side.trails, "{what}");
        assert!(
            is_new || (way == Way::Apply && outcome.code != Some(0)),
            "the change is lost {what}"
        );
        if side.app.is_some() {
            assert_eq!(rig.hits("app", 1), 7, "{what}");
        }
        let ids = side.app.as_ref().map(|_| rig.ids("app"));
        rig.ctl("reload").succeeds();
        assert_eq!(
            side.app.as_ref().map(|_| rig.ids("app")),
            ids,
            "the files say otherwise {what}"
        );
        eventually_equal(&format!("nothing has leaked {what}"), footprint, || scene.footprint());
        eventually("no descriptor has leaked", || {
            rig.daemon().descriptors_but_sockets() <= descriptors
        });
        if is_new {
            scene.ask_for(&change.before, "before").succeeds();
        }
    }

    assert_eq!(wires.each_ref().map(Wire::trail), change.after.trails);
    let kinds = BTreeSet::from_iter(&steps);
    assert!(
        kinds.contains(&"fsync") && kinds.iter().any(|step| step.starts_with("link_")),
        "{steps:?}"
    );
    if !kernel::has_tcx() {
        assert!(change.clsact_steps.iter().all(|step| kinds.contains(step)), "{steps:?}");
    }
    if let Some(traffic) = traffic {
        let seen = traffic.had_no_gap();
        let length = change.before.trails[0].len();
        assert!(seen.trails.iter().all(|trail| trail.len() == length), "{seen:?}");
        assert_eq!(rig.hits("app", BLOCKED), seen.sent);
    }
    println!("{} steps", steps.len());
}

cases!(it_is_whole_after_a_mishap_at_any_step:
    kill_in_create = (create(), Way::Apply, Mishap::Kill),
    kill_in_upgrade = (upgrade(), Way::Apply, Mishap::Kill),
    kill_in_upgrade_by_file = (upgrade(), Way::Save, Mishap::Kill),
    kill_in_relink = (relink(), Way::Save, Mishap::Kill),
    kill_in_chain_change = (chain(), Way::Save, Mishap::Kill),
    kill_in_remove = (remove(), Way::Apply, Mishap::Kill),
    shortage_in_create = (create(), Way::Apply, Mishap::Shortage),
    shortage_in_upgrade = (upgrade(), Way::Apply, Mishap::Shortage),
    shortage_in_relink = (relink(), Way::Save, Mishap::Shortage),
    shortage_in_chain_change = (chain(), Way::Save, Mishap::Shortage),
    shortage_in_remove = (remove(), Way::Apply, Mishap::Shortage),
);

#[test]
fn an_interface_that_goes_at_any_step_does_not_hold_back_a_change() {
    let Scene { rig, tripwire, wires, .. } = &Scene::new(Way::Save);
    for step in 0.. {
        rig.run("app", guard("eth0", 1));
        ip("link add eth9 up type veth peer name peer9");
        rig.save("app", guard("eth[09]", 2));
        tripwire.arm(Mishap::Ip("link delete eth9"), rig.daemon());
        rig.reload();
        if tripwire.disarm().is_none() {
            return assert!(step > 20, "only {step} steps");
        }
        wires[0].until_trail(&[2, 2]);
    }
}

/// Ours is attached a second time, in front, before the first is let go.
fn it_gets_in_front_again_after_a_mishap_at_any_step(mishap: Mishap) {
    let Scene { rig, tripwire, wires, .. } = &Scene::new(Way::Save);
    let wire = wires[0].at(Ingress);
    rig.run("app", App::guard(Ingress, "eth0"));
    // TCX takes a program once, so from the first move on it may run in a chain, which has a pin.
    let first = Foreign::link_in_front(Ingress, "eth0");
    rig.ctl("reload").succeeds();
    drop(first);
    let (pins, mut steps) = (rig.pins().len(), Vec::new());
    loop {
        tripwire.arm(mishap, rig.daemon());
        let _foreign = Foreign::link_in_front(Ingress, "eth0");
        rig.ctl("reload");
        let Some(step) = tripwire.disarm() else { break };
        steps.push(step);
        assert!(wire.attachments().len() >= 2, "one is gone after {steps:?}");
        if mishap == Mishap::Kill {
            rig.start_daemon_behind(tripwire);
        }
        rig.ctl("reload").succeeds();
        assert_eq!((wire.trail(), wire.blocks()), (vec![1, FOREIGN], true), "after {steps:?}");
        let left = || (wire.attachments().len(), rig.pins().len().max(pins));
        eventually_equal(&format!("nothing has leaked after {steps:?}"), &(2, pins), left);
    }
    let expected: &[_] =
        if kernel::has_tcx() { &["link_create"] } else { &["filter_put", "filter_delete"] };
    assert!(expected.iter().all(|step| steps.contains(step)), "{steps:?}");
}

cases!(it_gets_in_front_again_after_a_mishap_at_any_step:
    kill = Mishap::Kill,
    shortage = Mishap::Shortage,
);
