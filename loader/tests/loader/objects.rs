//! What both loaders make of a sound request.

use std::fs;
use std::os::fd::AsFd;

use bpfapp_loader::{Hook, note};
use bpfapp_object::Loader;
use libbpf_rs::{MapCore, MapFlags};
use libbpf_sys::BPF_F_MMAPABLE;

use crate::kernel::{self, Packet};
use crate::rig::{Application, BPFFS, LOADERS, Rig, built, contents, fixture, map_id};

pub fn run(program: impl AsFd) -> i32 {
    Packet::new(vec![0; 64]).run(Hook::Xdp, program)
}

/// The one sound program of an object that has several broken ones.
fn adder(rig: &Rig, loader: Loader) -> Application {
    rig.application(&fixture("data"), |name| name == "add").by(loader)
}

#[test]
fn maps_are_created_as_declared_and_pinned_only_where_asked() {
    let rig = Rig::new();
    let entries = || fs::read_dir(BPFFS).unwrap().count();
    let before = entries();
    for loader in LOADERS {
        let mut application = adder(&rig, loader);
        let long = application.request.maps.get_mut("a_map_with_a_long_name");
        long.unwrap().max_entries = Some(77);
        let application = application.loaded();

        for name in application.request.maps.keys() {
            let expected = &name[..name.len().min(15)];
            assert_eq!(application.map(name).name(), expected, "{loader:?}");
        }
        let info = |name| application.map(name).info().unwrap().info;
        let long = info("a_map_with_a_long_name");
        assert_eq!((long.max_entries, long.value_size), (77, 30), "{loader:?}");
        assert_eq!(info("ring").max_entries, 8192);
        assert_eq!(info("events").max_entries as usize, libbpf_rs::num_possible_cpus().unwrap());
        let mappable = [".data", ".bss", ".data.with_a_long_name"]
            .map(|name| info(name).map_flags & BPF_F_MMAPABLE != 0);
        assert_eq!(mappable, [true, true, false], "{loader:?}");
        let write = application.map(".rodata").update(&[0; 4], &[0; 4], MapFlags::ANY);
        assert!(write.is_err(), "{loader:?}: .rodata is not frozen");
    }
    assert_eq!(entries(), before + LOADERS.len());
}

#[test]
fn globals_are_patched_into_new_maps_and_never_into_reused_ones() {
    let rig = Rig::new();
    for loader in LOADERS {
        let mut first = adder(&rig, loader);
        first.set_global("step", &5u32.to_ne_bytes());
        first.set_global("total", &20u32.to_ne_bytes());
        let first = first.loaded();
        assert_eq!(run(first.program("add")), 25_001);

        let mut second = adder(&rig, loader);
        second.set_global("step", &2u32.to_ne_bytes());
        second.set_global("total", &0u32.to_ne_bytes());
        let new_rodata = second.request.maps[".rodata"].clone();
        second.request.maps = first.request.maps.clone();
        second.request.maps.insert(".rodata".into(), new_rodata);
        assert_eq!(run(second.loaded().program("add")), 27_002);

        let mut third = adder(&rig, loader);
        third.set_global("step", &9u32.to_ne_bytes());
        third.request.maps = first.request.maps.clone();
        assert_eq!(run(third.loaded().program("add")), 32_003);
    }
}

#[test]
fn a_reused_program_array_keeps_its_programs() {
    let rig = Rig::new();
    let first = rig.application(&fixture("tail"), |_| true).loaded();
    let slot = || first.map("jumps_xdp").lookup(&[0; 4], MapFlags::ANY).unwrap();
    let dropper = kernel::program_info(first.program("dropper_xdp")).id;
    assert_eq!(slot().unwrap(), dropper.to_ne_bytes());

    let mut second = rig.application(&fixture("tail"), |_| true);
    second.request.maps = first.request.maps.clone();
    assert_eq!(run(second.loaded().program("tail_call_xdp")), 1);
    assert_eq!(slot().unwrap(), dropper.to_ne_bytes());
}

#[test]
fn an_object_built_from_rust() {
    let rig = Rig::new();
    let mut counter = rig.application(&built("rust/counter"), |_| true);
    counter.set_global("STEP", &7u64.to_ne_bytes());
    let counter = counter.loaded();
    assert_eq!(run(counter.program("count_xdp")), 2);
    let counts = &contents(&counter.map("PACKETS"))[[0; 4].as_slice()];
    let counts = counts.as_chunks().0.iter().copied().map(u64::from_ne_bytes);
    assert_eq!(counts.sum::<u64>(), 7);
}

#[test]
fn a_kernel_field_is_read_where_this_kernel_has_it() {
    let rig = Rig::new();
    for loader in LOADERS {
        let fields = rig.application(&fixture("fields"), |name| name == "process_id");
        let program = fields.by(loader).loaded().program("process_id");
        let id = Packet::new(vec![0; 64]).run(Hook::Tc, program);
        assert_eq!(id as u32, std::process::id(), "{loader:?}");
    }
}

#[test]
fn kconfig_is_this_kernel_s() {
    let rig = Rig::new();
    let application = rig.application(&fixture("kernel"), |name| name == "kernel_version");
    let version = run(application.loaded().program("kernel_version")) as u32;
    assert_eq!((version >> 16, version >> 8 & 0xff), kernel::version());
}

#[test]
fn the_maps_of_outside_tracers_are_those_that_the_reader_finds() {
    let rig = Rig::new();
    let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/ebpf/libbpf-tools");
    let tracers = fs::read_dir(directory).expect("scripts/test extracts them");
    let paths = tracers.map(|entry| entry.unwrap().path());
    let objects: Vec<_> = paths.filter(|path| path.extension() == Some("o".as_ref())).collect();
    assert!(objects.len() > 40);
    for path in objects {
        let mut tracer = rig.application(&fs::read(&path).unwrap(), |_| false);
        // Some leave the size to their tool, and others ask for much memory.
        tracer.request.maps.values_mut().for_each(|map| map.max_entries = Some(1));
        tracer.try_load().unwrap_or_else(|error| panic!("{path:?}: {error:?}"));
        assert!(tracer.request.maps.values().all(|map| map.pin.exists()), "{path:?}");
    }
}

#[test]
fn tracing_programs_load() {
    let rig = Rig::new();
    for loader in LOADERS {
        let wanted = |name: &str| matches!(name, "on_kill" | "on_call");
        let tracing = rig.application(&fixture("tracing"), wanted).by(loader).loaded();
        let types = ["on_kill", "on_call"].map(|n| kernel::program_info(tracing.program(n)).type_);
        let expected = [libbpf_sys::BPF_PROG_TYPE_TRACEPOINT, libbpf_sys::BPF_PROG_TYPE_KPROBE];
        assert_eq!(types, expected);
    }
}

#[test]
fn no_descriptor_outlives_a_call() {
    let rig = Rig::new();
    // Other tests open descriptors meanwhile, so this thread takes a table of its own.
    nix::sched::unshare(nix::sched::CloneFlags::CLONE_FILES).unwrap();
    let open = || fs::read_dir("/proc/thread-self/fd").unwrap().count();
    let before = open();
    for loader in LOADERS {
        adder(&rig, loader).loaded();
        let broken = rig.application(&fixture("data"), |name| name != "endless");
        broken.by(loader).try_load().unwrap_err();
        let calls = rig.application(&fixture("calls"), |_| true).by(loader).loaded();
        let members = ["stack_512_tc", "callbacks_tc"].map(|name| bpfapp_loader::ChainMember {
            blueprint: calls.blueprint(name),
            proceed_on: vec![0],
        });
        let chain = bpfapp_loader::ChainLoad {
            hook: Hook::Tc,
            members: members.into(),
            directory: rig.directory(),
        };
        bpfapp_loader::load_chain(&chain).unwrap();
    }
    assert_eq!(open(), before);
}

#[test]
fn a_note_keeps_its_bytes() {
    let rig = Rig::new();
    for bytes in [vec![], vec![0], vec![7; 13], vec![1; 5 << 20]] {
        let pin = rig.directory().join("note");
        assert_eq!(note::read(&pin).unwrap_err().kind(), std::io::ErrorKind::NotFound);
        bpf::pin(note::create(&bytes).unwrap(), &pin).unwrap();
        assert!(note::read(&pin).unwrap() == bytes);
        let map = libbpf_rs::MapHandle::from_pinned_path(&pin).unwrap();
        assert!(note::read_by_id(map_id(&map)).unwrap() == bytes);
        let other = vec![0; map.value_size() as usize];
        assert!(map.update(&[0; 4], &other, MapFlags::ANY).is_err());
    }
}

#[test]
fn a_tc_section_that_is_renamed_for_aya_keeps_its_function_and_line_info() {
    let rig = Rig::new();
    let [by_aya, by_libbpf] = LOADERS.map(|loader| {
        let loaded = rig.application(&built("balancer"), |_| true).by(loader).loaded();
        let programs = loaded.object.programs.iter().filter(|program| program.section == "tc");
        let infos = programs.map(|program| kernel::program_info(loaded.program(&program.name)));
        Vec::from_iter(infos.map(|info| (info.type_, info.nr_func_info, info.nr_line_info)))
    });
    assert_eq!(by_aya, by_libbpf);
    assert!(by_aya.len() == 2 && by_aya.iter().all(|(.., lines)| *lines > 0), "{by_aya:?}");
}
