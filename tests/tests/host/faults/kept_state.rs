//! Entries, variables and the links of other hooks than XDP and TC, with a kill or a shortage on the way.

use std::fmt::Display;

use bpfapp_tests::{Hook::*, *};

struct Scene {
    wire: Wire,
    rig: Rig,
    /// The daemon dies with it, so it goes last.
    tripwire: Tripwire,
}

impl Scene {
    fn new() -> Self {
        let (rig, tripwire) = (Rig::without_daemon(), Tripwire::default());
        rig.write("etc/bpfapp/daemon.toml", "watch = false");
        rig.start_daemon_behind(&tripwire);
        Self { wire: Wire::new("eth0"), rig, tripwire }
    }

    fn apply(&self, description: &str, app: impl Display) -> Outcome {
        self.rig.write_scratch("app.toml", format!("description = '{description}'\n{app}"));
        self.rig.ctl("apply app.toml")
    }

    /// `check` is told whether the status names the new version, and at which step the mishap came.
    fn interrupt(&self, mishap: Mishap, [old, new]: [App; 2], check: impl Fn(bool, &str)) {
        let Self { rig, tripwire, .. } = self;
        for count in 0.. {
            self.apply("old", &old).succeeds();
            tripwire.arm(mishap, rig.daemon());
            self.apply("new", &new);
            let Some(step) = tripwire.disarm() else { return assert!(count > 10, "{count} steps") };
            let step = format!("step {count} ({step})");
            if mishap == Mishap::Kill {
                rig.start_daemon_behind(tripwire);
            }
            check(rig.until("app", "ready")["description"] == "new", &step);
        }
    }
}

fn a_refused_change_leaves_no_entry_behind(mishap: Mishap) {
    let scene = Scene::new();
    let with = |entries: [(u16, u64); 2]| {
        let entries = entries.map(|(key, n)| format!("{{ key = {key}, value.packets = {n} }}"));
        App::guard(Xdp, "eth0").map("hits", &format!("entries = [{}]", entries.join(", ")))
    };
    let old = with([(1, 10), (2, 20)]);
    let new = with([(1, 11), (3, 30)]).link("guard_frags", Xdp.on("lo")).with("mode = 'native'");
    scene.interrupt(mishap, [old, new], |is_new, step| {
        let values = || [1, 2, 3].map(|key| scene.rig.hits("app", key));
        eventually_equal(
            &format!("the entries are the old ones after {step}"),
            &[10, 20, 0],
            values,
        );
        assert!(!is_new && scene.wire.blocks(), "{step}");
    });
}

fn a_variable_has_the_value_of_the_version_that_runs(mishap: Mishap) {
    let scene = Scene::new();
    let at = |level| App::fixture("state").global("level", level).link("report", Xdp.on("eth0"));
    scene.interrupt(mishap, [at(3), at(4)], |is_new, step| {
        assert_eq!(scene.wire.open_trail()[1], if is_new { 4 } else { 3 }, "{step}");
    });
}

fn a_cgroup_stays_ruled_through_an_upgrade(mishap: Mishap) {
    let scene = Scene::new();
    let slice = Cgroup::slice();
    // Only the lowest bit is the verdict.
    let denying = |verdict| {
        let link = format!("cgroup = {:?}", slice.path());
        App::fixture("cgroup").global("verdict", verdict).link("on_device", link)
    };
    scene.interrupt(mishap, [denying(0), denying(2)], |_, step| {
        assert!(!slice.can(": </dev/zero"), "{step}");
        let links = scene.rig.link_ids("app");
        assert_eq!(links, kernel::links_of(scene.rig.program_id("app", "on_device")), "{step}");
    });
    scene.rig.ctl("remove app").succeeds();
    assert!(slice.can(": </dev/zero"), "a link has leaked");
}

cases!(a_refused_change_leaves_no_entry_behind: kill = Mishap::Kill, shortage = Mishap::Shortage);
cases!(a_variable_has_the_value_of_the_version_that_runs: kill = Mishap::Kill, shortage = Mishap::Shortage);
cases!(a_cgroup_stays_ruled_through_an_upgrade: kill = Mishap::Kill, shortage = Mishap::Shortage);

#[test]
fn a_processor_that_refuses_its_link_leaves_the_others_theirs() {
    let Scene { rig, tripwire, .. } = &Scene::new();
    rig.run("app", App::tracer("kernel_hooks").link("on_sample", "frequency = 499"));
    let directory = rig.pin("app", "links");
    std::fs::remove_file(directory.join(&files::list(&directory)[0])).unwrap();
    let others = rig.link_ids("app");
    assert!(!others.is_empty(), "this takes two processors");
    tripwire.arm(Mishap::Shortage, rig.daemon());
    rig.ctl("reload");
    assert!(tripwire.disarm().is_some() && rig.log().contains("cannot attach on_sample"));
    rig.until("app", "ready");
    let left = rig.link_ids("app");
    assert!(others.iter().all(|link| left.contains(link)), "{others:?} became {left:?}");
}
