//! Random edits, interface events, other tools and kills, after which the kernel must be as a fresh
//! start would make it. `scripts/soak` runs it for longer.

use std::{collections::BTreeMap, env, fs};

use bpfapp_tests::{Hook::*, *};

const APPS: [&str; 4] = ["a", "b", "c", "d"];
/// The last is in the namespace `box`.
const INTERFACES: [&str; 4] = ["eth0", "eth1", "wan0", "in0"];
const PATTERNS: [&str; 5] = ["eth0", "eth*", "wan0", "/^(eth|wan)/", "in0"];
const STEPS_BETWEEN_CHECKS: usize = 25;

struct Random(u64);

impl Random {
    /// SplitMix64.
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) as usize % bound
    }

    fn pick<T: Copy>(&mut self, all: &[T]) -> T {
        all[self.below(all.len())]
    }
}

#[derive(Clone, Debug)]
struct Declared {
    tag: u8,
    /// With their priorities.
    links: Vec<(Hook, &'static str, usize)>,
}

impl Declared {
    fn random(random: &mut Random) -> Self {
        let hooks = random.pick(&[&[Xdp][..], &[Ingress], &[Xdp, Ingress], &[]]);
        let links =
            hooks.iter().map(|hook| (*hook, random.pick(&PATTERNS), random.below(3))).collect();
        Self { tag: 1 + random.below(90) as u8, links }
    }

    fn app(&self) -> App {
        let app = App::fixture("guard").tag(self.tag).program("guard_xdp");
        self.links.iter().fold(app, |app, (hook, pattern, priority)| {
            let app =
                app.link(hook.guard(), hook.on(pattern)).with(format!("priority = {priority}"));
            if *pattern == "in0" { app.with("netns = 'box'") } else { app }
        })
    }
}

fn selects(pattern: &str, interface: &str) -> bool {
    match pattern {
        "eth*" => interface.starts_with("eth"),
        "/^(eth|wan)/" => interface != "in0",
        name => name == interface,
    }
}

struct Interface {
    wire: Wire,
    peer: String,
    foreign: Option<Foreign>,
}

struct World {
    declared: BTreeMap<&'static str, Declared>,
    /// Those whose file is broken for now.
    broken: Vec<&'static str>,
    interfaces: BTreeMap<&'static str, Interface>,
    serial: usize,
    rig: Rig,
}

impl World {
    fn step(&mut self, random: &mut Random) {
        let (rig, app, name) = (&self.rig, random.pick(&APPS), random.pick(&INTERFACES));
        match random.below(20) {
            0..8 => {
                let declared = Declared::random(random);
                println!("save {app}: {declared:?}");
                rig.save(app, declared.app());
                self.declared.insert(app, declared);
            }
            8 if self.declared.remove(app).is_some() => {
                println!("delete {app}");
                fs::remove_file(rig.drop_in(app)).unwrap();
            }
            9 if self.declared.contains_key(app) => {
                println!("break {app}");
                let unverifiable = App::guard(Xdp, "eth*").version("guard_broken").to_string();
                rig.save(app, random.pick(&["", "= broken", &unverifiable]));
                self.broken.push(app);
            }
            10..14 => self.toggle(name),
            14 => self.rename(name, random.pick(&INTERFACES[..3])),
            15 if name != "in0" => {
                if let Some(Interface { foreign, .. }) = self.interfaces.get_mut(name) {
                    println!("another tool comes to or leaves {name}");
                    let attach = random.pick(&[Foreign::link, Foreign::link_in_front]);
                    *foreign = foreign.is_none().then(|| attach(Ingress, name));
                }
            }
            16 => {
                let links = self.interfaces.get(name).map(|it| it.wire.attachments());
                if let Some(link) = links.iter().flatten().find_map(|attachment| attachment.link) {
                    println!("detach XDP from {name}");
                    kernel::try_to_detach_link(link);
                }
            }
            17 => {
                println!("reload");
                rig.reload();
            }
            18 | 19 => {
                println!("kill");
                rig.kill_daemon();
                rig.start_daemon();
            }
            _ => {}
        }
    }

    fn toggle(&mut self, name: &'static str) {
        println!("{name} comes or goes");
        if let Some(gone) = self.interfaces.remove(name) {
            ip(&format!("link delete {}", gone.peer));
            if name == "in0" {
                ip("netns delete box");
            }
            return;
        }
        self.serial += 1;
        let peer = format!("peer{}", self.serial);
        let namespace = (name == "in0").then_some("box");
        let (place, option) = namespace.map_or(("", ""), |_| ("netns box", "-n box"));
        if let Some(namespace) = namespace {
            ip(&format!("netns add {namespace}"));
            within(namespace, || {});
        }
        ip(&format!("link add {peer} up type veth peer name {name} {place}"));
        ip(&format!("{option} link set {name} up"));
        let wire = Wire::open(namespace, name, &peer);
        self.interfaces.insert(name, Interface { wire, peer, foreign: None });
    }

    fn rename(&mut self, from: &'static str, to: &'static str) {
        if from != "in0"
            && !self.interfaces.contains_key(to)
            && let Some(moved) = self.interfaces.remove(from)
        {
            println!("rename {from} to {to}");
            ip(&format!("link set {from} down"));
            ip(&format!("link set {from} name {to} up"));
            self.interfaces
                .insert(to, Interface { wire: Wire::open(None, to, &moved.peer), ..moved });
        }
    }

    fn expected_trail(&self, interface: &str) -> Vec<u8> {
        let mut members = Vec::new();
        for (app, Declared { tag, links }) in &self.declared {
            let here = links.iter().filter(|(_, pattern, _)| selects(pattern, interface));
            members.extend(here.map(|(hook, _, priority)| (*hook != Xdp, priority, app, *tag)));
        }
        members.sort();
        let foreign = self.interfaces[interface].foreign.as_ref().map(|_| FOREIGN);
        members.into_iter().map(|(.., tag)| tag).chain(foreign).collect()
    }

    /// With no reload: events alone must have brought the daemon there.
    fn check(&mut self) {
        println!("check");
        for app in std::mem::take(&mut self.broken) {
            self.declared.get(app).into_iter().for_each(|it| self.rig.save(app, it.app()));
        }
        let declared = Vec::from_iter(self.declared.keys().map(ToString::to_string));
        eventually_equal("the applications are the declared ones", &declared, || self.rig.names());
        for (name, Interface { wire, .. }) in &self.interfaces {
            wire.until_trail(&self.expected_trail(name));
        }
        eventually("none is at fault", || self.rig.ctl("status").code == Some(0));
    }

    /// All that two starts must agree on.
    fn summary(&self) -> (Vec<String>, usize) {
        let statuses = self.rig.statuses();
        let links = statuses.iter().flat_map(|status| {
            let fields = ["target", "state", "hook", "mode", "chain"];
            let links = status
                .links()
                .into_iter()
                .map(move |link| format!("{:?}", fields.map(|it| &link[it])));
            links.chain([format!("{} {} {}", status.name(), status["state"], status["enforced"])])
        });
        (links.collect(), self.rig.pins().len())
    }
}

#[test]
fn after_any_history_the_kernel_is_as_a_fresh_start_makes_it() {
    let setting = |name, default| env::var(name).map_or(default, |value| value.parse().unwrap());
    let (seed, steps) = (setting("BPFAPP_MODEL_SEED", 1), setting("BPFAPP_MODEL_STEPS", 300));
    let (rig, mut random) = (Rig::start_with("audit_interval = 0.2"), Random(seed as u64));
    let mut world = World {
        declared: BTreeMap::new(),
        broken: Vec::new(),
        interfaces: BTreeMap::new(),
        serial: 0,
        rig,
    };
    for step in 1..=steps {
        world.step(&mut random);
        if step % STEPS_BETWEEN_CHECKS == 0 || step == steps {
            world.check();
        }
    }
    eventually("the workers have gone, and all is tidied", || {
        world.rig.other_processes().is_empty()
    });
    let lived = world.summary();

    world.rig.ctl("unload --all").succeeds();
    assert_eq!(world.rig.pins(), [""; 0]);
    world.rig.stop_daemon();
    fs::remove_dir_all(world.rig.path("var/lib/bpfapp")).unwrap();
    world.rig.start_daemon();
    world.check();
    eventually_equal("a fresh start gives the same", &lived, || world.summary());
}
