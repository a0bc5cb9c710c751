//! Chains of generated programs. They have no BTF, and their blueprints are written here, as an
//! earlier release would have left them.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use bpfapp_fuse::Instruction;
use bpfapp_loader::{Hook, note};
use libbpf_rs::{MapCore, MapFlags, MapHandle, MapType};

use crate::compare::{Candidate, Pool, fuse_hook};
use crate::generate::{self, Random, World};
use crate::kernel;
use crate::rig::{Rig, map_id};

fn create(map_type: MapType, value_size: u32, entries: u32) -> MapHandle {
    let options = libbpf_sys::bpf_map_create_opts {
        sz: size_of::<libbpf_sys::bpf_map_create_opts>(),
        ..Default::default()
    };
    MapHandle::create(map_type, None::<&str>, 4, value_size, entries, &options).unwrap()
}

/// The program of `seed`, with each map named by `number`.
fn code(
    hook: Hook,
    seed: u64,
    (history, programs): (&MapHandle, Option<&MapHandle>),
    number: fn(&MapHandle) -> i32,
) -> Vec<Instruction> {
    let world =
        World { hook: fuse_hook(hook), history: number(history), programs: programs.map(number) };
    generate::program(&mut Random(seed), world)
}

fn load(hook: Hook, seed: u64, maps: (&MapHandle, Option<&MapHandle>)) -> OwnedFd {
    kernel::load(hook, &code(hook, seed, maps, |map| map.as_fd().as_raw_fd()))
}

fn write_blueprint(rig: &Rig, hook: Hook, code: &[Instruction]) -> u32 {
    let (program_type, attach_type) = kernel::types(hook);
    let header = serde_json::json!({
        "name": "generated", "program_type": program_type, "attach_type": attach_type,
        "frags": false, "license": "GPL", "verifier_cost": 0, "program_id": 0, "btf_id": 0,
        "modules": {}, "from_a_later_release": true,
    });
    let code = code.iter().flat_map(|i| i.to_bytes()).collect();
    let mut bytes = [b"bpfimage".as_slice(), &1u32.to_ne_bytes()].concat();
    for part in [header.to_string().into_bytes(), code, vec![], vec![], vec![]] {
        bytes.extend((part.len() as u32).to_ne_bytes());
        bytes.extend(part);
    }
    let pin = rig.directory().join("blueprint");
    bpf::pin(note::create(&bytes).unwrap(), &pin).unwrap();
    map_id(&MapHandle::from_pinned_path(pin).unwrap())
}

fn compare(hook: Hook) {
    let rig = Rig::new();
    let mut pool = Pool::new(&rig, hook);
    let history = || create(MapType::Array, 8, 1);

    let called = [history(), history()];
    let [alone_programs, linked_programs] = called.each_ref().map(|history| {
        let programs = create(MapType::ProgArray, 4, 2);
        for slot in 0..2u32 {
            let program = load(hook, 1000 + u64::from(slot), (history, None));
            let (key, value) = (slot.to_ne_bytes(), program.as_raw_fd().to_ne_bytes());
            programs.update(&key, &value, MapFlags::ANY).unwrap();
        }
        programs
    });
    let [alone, linked] = called;
    pool.maps.push(("tail-called".into(), alone, linked));

    for seed in 0..100 {
        let (alone, linked) = (history(), history());
        let maps = (&linked, Some(&linked_programs));
        let code = code(hook, seed, maps, |map| map_id(map) as i32);
        pool.candidates.push(Candidate {
            name: format!("seed {seed}"),
            alone: load(hook, seed, (&alone, Some(&alone_programs))),
            blueprint: write_blueprint(&rig, hook, &code),
        });
        pool.maps.push((format!("seed {seed}"), alone, linked));
    }
    pool.compare_random(60, 12);
    assert!(pool.verdicts.len() > 6, "{:?}", pool.verdicts);
}

#[test]
fn xdp() {
    compare(Hook::Xdp);
}

#[test]
fn tc() {
    compare(Hook::Tc);
}
