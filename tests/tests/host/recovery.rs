//! A daemon that starts takes over what the last one left, however that one ended.

use std::{
    fs,
    path::{Path, PathBuf},
    thread::sleep,
    time::Instant,
};

use bpfapp_tests::{Hook::*, *};
use nix::{sys::signal::kill, unistd::getpid};

fn a_new_daemon_adopts_everything_with_no_gap(end: fn(&Rig)) {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    let status = rig.run("app", App::guard(Xdp, "eth0").link("guard_tc", Ingress.on("eth0")));
    let observe = || (rig.ids("app"), wire.attachment(), wire.at(Ingress).attachment(), rig.pins());
    let before = observe();
    let traffic = wire.traffic();
    for _ in 0..3 {
        end(&rig);
        traffic.flow();
        rig.start_daemon();
        rig.ctl("reload").succeeds();
    }
    let seen = traffic.saw_only(&[&[1, 1]]);
    assert_eq!(rig.hits("app", BLOCKED), seen.sent);
    assert_eq!(observe(), before);
    assert_eq!(rig.status("app"), status);
}

cases!(a_new_daemon_adopts_everything_with_no_gap: after_sigterm = Rig::stop_daemon, after_sigkill = Rig::kill_daemon);

#[test]
fn an_edit_made_while_the_daemon_was_down_is_an_upgrade() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", App::guard(Xdp, "eth0"));
    let traffic = wire.traffic();
    rig.stop_daemon();
    rig.save("app", App::guard(Xdp, "eth0").tag(2));
    rig.start_daemon();
    wire.until_trail(&[2]);
    let seen = traffic.saw_only(&[&[1], &[2]]);
    assert_eq!(rig.hits("app", BLOCKED), seen.sent);
}

#[test]
fn the_last_good_version_survives_a_bad_edit_and_a_restart() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", App::guard(Xdp, "eth*"));
    let ids = rig.ids("app");
    rig.submit("app", "= broken").is("degraded");
    rig.restart_daemon();
    rig.until("app", "degraded").is_enforced(true).says(&["app.toml:1"]);
    assert_eq!(rig.ids("app"), ids);
    assert!(wire.blocks());
    // It is still managed, not merely left in place.
    Wire::new("eth1").until_trail(&[1]);
}

/// Spreads moments evenly over `0.0..1.0`, in no order, and the same way in each run.
fn moments() -> impl Iterator<Item = f64> {
    (1..).map(|n| (f64::from(n) * 0.618_034).fract())
}

/// A neighbour, if there is one, runs first on both hooks and stamps 100.
fn a_kill_at_any_moment_of_an_upgrade_leaves_no_gap(with_neighbour: bool) {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    let version = |tag| App::guard(Xdp, "eth0").link("guard_tc", Ingress.on("eth0")).tag(tag);
    let trail = |tag| {
        if with_neighbour { vec![100, tag, 100, tag] } else { vec![tag, tag] }
    };
    if with_neighbour {
        rig.run("ahead", version(100).global("port", 0));
    }
    rig.run("app", version(1));
    let (link, pins) = (wire.attachment().link, rig.pins().len());
    let traffic = wire.traffic();

    rig.restart_daemon();
    rig.ctl("reload").succeeds();
    let start = Instant::now();
    rig.save("app", version(2));
    wire.until_trail(&trail(2));
    let upgrade_time = start.elapsed();

    for (tag, moment) in (3..28).zip(moments()) {
        rig.save("app", version(tag));
        sleep(upgrade_time.mul_f64(moment * 1.3));
        rig.kill_daemon();
        rig.start_daemon();
        rig.ctl("reload").succeeds();
        assert_eq!(wire.trail(), trail(tag));
    }

    let seen = traffic.had_no_gap();
    assert!(seen.trails.iter().all(|seen| seen.len() == trail(1).len()), "{seen:?}");
    assert_eq!(rig.hits("app", BLOCKED), seen.sent);
    assert_eq!(wire.attachment().link, link);
    eventually("nothing is left of the interrupted upgrades", || rig.pins().len() == pins);
}

cases!(a_kill_at_any_moment_of_an_upgrade_leaves_no_gap: alone = false, in_a_chain = true);

#[test]
fn a_kill_at_any_moment_of_a_first_load_or_a_removal_is_finished() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    let app = App::guard(Xdp, "eth0").link("guard_tc", Ingress.on("eth0"));
    let start = Instant::now();
    rig.run("app", &app);
    let load_time = start.elapsed();
    let interrupt = |moment| {
        let _reload = rig.ctl_in_background("reload");
        sleep(load_time.mul_f64(moment));
        rig.kill_daemon();
        rig.start_daemon();
        rig.ctl("reload").succeeds();
    };
    for moment in moments().take(8) {
        fs::remove_file(rig.drop_in("app")).unwrap();
        interrupt(moment);
        wire.until_trail(&[]);
        assert_eq!(rig.pins(), [""; 0]);

        rig.save("app", &app);
        interrupt(moment);
        assert_eq!(wire.trail(), [1, 1]);
    }
}

/// Two applications, of which `app` will be damaged, and a stopped daemon.
struct Scene {
    wire: Wire,
    bystander: Wire,
    bystander_before: (Ids, kernel::Attachment),
    rig: Rig,
}

impl Scene {
    fn new() -> Self {
        let rig = Rig::start();
        let [wire, bystander] = ["eth0", "eth1"].map(Wire::new);
        rig.run("bystander", App::guard(Xdp, "eth1"));
        rig.run("app", App::guard(Xdp, "eth0").link("guard_tc", Ingress.on("eth0")));
        assert!(wire.blocks());
        rig.stop_daemon();
        let bystander_before = (rig.ids("bystander"), bystander.attachment());
        Self { wire, bystander, bystander_before, rig }
    }

    /// Starts the daemon, after which all must be well, and fit to be upgraded and chained.
    fn recover(&self, check: impl FnOnce()) {
        let rig = &self.rig;
        rig.start_daemon();
        rig.until("app", "ready");
        self.wire.until_trail(&[1, 1]);
        assert_eq!((rig.ids("bystander"), self.bystander.attachment()), self.bystander_before);
        check();
        rig.run("second", App::guard(Xdp, "eth0").link("guard_tc", Ingress.on("eth0")).tag(2));
        assert_eq!(self.wire.trail(), [1, 2, 1, 2]);
        rig.delete("app");
        assert_eq!(self.wire.trail(), [2, 2]);
    }

    /// The ways to spoil a pin: delete it, or put something else in its place.
    fn spoil(&self, pin: &Path, damage: Damage) {
        if pin.is_dir() { fs::remove_dir_all(pin) } else { fs::remove_file(pin) }.unwrap();
        match damage {
            Damage::Deleted => {}
            Damage::Directory => fs::create_dir_all(pin.join("junk")).unwrap(),
            Damage::Symlink => std::os::unix::fs::symlink("junk", pin).unwrap(),
            Damage::OtherMap => self.rig.map("bystander", ".rodata").0.pin(pin).unwrap(),
        }
    }

    fn hook_directory(&self, hook: Hook) -> PathBuf {
        let suffix = format!("-{}-{}", kernel::ifindex("eth0"), hook.name());
        let hooks = fs::read_dir(self.rig.path("sys/fs/bpf/bpfapp/hooks")).unwrap();
        let mut paths = hooks.map(|entry| entry.unwrap().path());
        paths.find(|path| path.to_str().unwrap().ends_with(&suffix)).unwrap()
    }
}

#[derive(Clone, Copy)]
enum Damage {
    Deleted,
    Directory,
    Symlink,
    OtherMap,
}

macro_rules! with_each_damage {
    ($test:ident) => {
        cases!($test: deleted = Damage::Deleted, now_a_directory = Damage::Directory,
            now_a_symlink = Damage::Symlink, now_another_map = Damage::OtherMap);
    };
}

fn a_lost_map_pin_is_pinned_again_with_its_contents(damage: Damage) {
    let scene = Scene::new();
    let Scene { rig, wire, .. } = &scene;
    let ids = rig.ids("app");
    scene.spoil(&rig.pin("app", "maps/hits"), damage);
    let traffic = wire.traffic();
    scene.recover(|| {
        let seen = traffic.had_no_gap();
        assert_eq!(rig.ids("app"), ids);
        assert_eq!(rig.hits("app", BLOCKED), seen.sent + 1);
    });
}

with_each_damage!(a_lost_map_pin_is_pinned_again_with_its_contents);

fn a_lost_program_pin_reloads_that_program_only(damage: Damage) {
    let scene = Scene::new();
    let Scene { rig, wire, .. } = &scene;
    let ids = rig.ids("app");
    scene.spoil(&rig.pin("app", "programs/guard_xdp"), damage);
    let traffic = wire.traffic();
    scene.recover(|| {
        let seen = traffic.had_no_gap();
        assert_eq!(rig.program_id("app", "guard_xdp"), wire.attachment().program);
        assert_eq!(rig.program_id("app", "guard_tc"), ids.programs["guard_tc"]);
        assert_eq!(rig.hits("app", BLOCKED), seen.sent + 1);
    });
}

with_each_damage!(a_lost_program_pin_reloads_that_program_only);

fn a_lost_link_pin_is_attached_again(damage: Damage) {
    let scene = Scene::new();
    let ids = scene.rig.ids("app");
    if !kernel::has_tcx() {
        // A filter has no pin. It goes as the link would, and the damage is where the pin would be.
        scene.wire.at(Ingress).detach();
        fs::create_dir(scene.hook_directory(Ingress).join("link")).unwrap();
    }
    for hook in [Xdp, Ingress] {
        scene.spoil(&scene.hook_directory(hook).join("link"), damage);
    }
    scene.wire.until_trail(&[]);
    scene.recover(|| assert_eq!(scene.rig.ids("app"), ids));
}

with_each_damage!(a_lost_link_pin_is_attached_again);

fn lost_metadata_costs_neither_a_frame_nor_a_count((pin, damage): (&str, Damage)) {
    let scene = Scene::new();
    let Scene { rig, wire, .. } = &scene;
    scene.spoil(&rig.pin("app", pin), damage);
    let traffic = wire.traffic();
    scene.recover(|| {
        let seen = traffic.had_no_gap();
        assert_eq!(rig.hits("app", BLOCKED), seen.sent + 1);
    });
}

cases!(lost_metadata_costs_neither_a_frame_nor_a_count:
    record_deleted = ("record", Damage::Deleted),
    record_junk = ("record", Damage::Symlink),
    generation_deleted = ("generation", Damage::Deleted),
    generation_junk = ("generation", Damage::Symlink),
    blueprint_deleted = ("images/guard_tc", Damage::Deleted),
    blueprint_junk = ("images/guard_xdp", Damage::OtherMap),
);

fn a_lost_directory_is_rebuilt(directory: &str) {
    let scene = Scene::new();
    scene.spoil(&scene.rig.path(directory), Damage::Deleted);
    let traffic = scene.wire.traffic();
    scene.recover(|| drop(traffic.had_no_gap()));
}

cases!(a_lost_directory_is_rebuilt:
    the_applications = "sys/fs/bpf/bpfapp/apps/app",
    the_store = "var/lib/bpfapp",
);

#[test]
fn lost_chains_are_rebuilt() {
    let (rig, wire) = (Rig::start(), Wire::new("eth0"));
    let guard = || App::guard(Xdp, "eth0").link("guard_tc", Ingress.on("eth0"));
    rig.run("first", guard());
    rig.run("second", guard().tag(2));
    rig.stop_daemon();
    let chains = rig.path("sys/fs/bpf/bpfapp/chains");
    fs::remove_dir_all(&chains).unwrap();
    let traffic = wire.traffic();
    rig.start_daemon();
    rig.until("first", "ready");
    rig.until("second", "ready");
    traffic.had_no_gap();
    assert_eq!(wire.trail(), [1, 2, 1, 2]);
    eventually("both chains are pinned", || fs::read_dir(&chains).unwrap().count() == 2);
}

#[test]
fn a_lost_tracing_link_is_attached_again_once() {
    let rig = Rig::start();
    rig.run("app", App::tracer("probes").link("on_kill", ""));
    let program = rig.program_id("app", "on_kill");
    rig.stop_daemon();
    fs::remove_dir_all(rig.pin("app", "links")).unwrap();
    eventually("the link is gone", || kernel::links_of(program).is_empty());
    rig.start_daemon();
    rig.until("app", "ready");
    // Stopping the daemon was a kill too.
    let (before, _) = rig.events("app");
    kill(getpid(), None).unwrap();
    assert_eq!(rig.events("app").0, before + 1);
}

fn tail_calls_outlive_the_loss_of(pins: &[&str]) {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", App::fixture("tail").program("callee").link("entry", Xdp.on("eth0")));
    rig.stop_daemon();
    pins.iter().for_each(|pin| fs::remove_file(rig.pin("app", pin)).unwrap());
    // The kernel empties a program array some time after its last pin has gone.
    sleep(std::time::Duration::from_millis(200));
    rig.start_daemon();
    rig.until("app", "ready");
    assert_eq!(wire.trail(), [40, 41]);
}

cases!(tail_calls_outlive_the_loss_of:
    the_pin = &["maps/jumps"],
    the_spare_too = &["maps/jumps", "spares/jumps"],
);

#[test]
fn maps_outlive_their_application_s_directory() {
    let scene = Scene::new();
    fs::remove_dir_all(scene.rig.pin("app", "")).unwrap();
    scene.recover(|| assert_eq!(scene.rig.hits("app", BLOCKED), 1));
}

#[test]
fn a_kill_at_any_moment_of_an_apply_leaves_the_file_that_runs() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    // With no `on_change` in it, the first version could not come back.
    rig.write_scratch("old/app.toml", App::guard(Xdp, "eth0"));
    let wide = App::guard(Xdp, "eth0").version("guard_wide").tag(2);
    rig.write_scratch("new/app.toml", wide.map("hits", "on_change = 'copy'"));
    for moment in moments().take(12) {
        let start = Instant::now();
        rig.ctl("apply old/app.toml").succeeds();
        let apply_time = start.elapsed();
        let client = rig.ctl_in_background("apply new/app.toml");
        sleep(apply_time.mul_f64(moment));
        rig.kill_daemon();
        drop(client);
        rig.start_daemon();
        rig.until("app", "ready");
        assert!(wire.blocks());
        rig.ctl("remove app").succeeds();
    }
}
