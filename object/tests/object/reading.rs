use std::path::PathBuf;

use bpfapp_object::{Error, Kind, Loader, Object, Role, Shape, map_type_name};
use serde_json::json;

use crate::{PROGRAM, compile, decoded, fixture, fixture_bytes, shape, top};

#[test]
fn btf_maps_are_read_with_their_slots() {
    let object = fixture("maps");
    let typed = object.map("typed").unwrap();
    assert_eq!(map_type_name(typed.map_type), "percpu_hash");
    assert_eq!(
        [typed.key, typed.value].map(|shape| object.describe(shape)),
        ["__be32", "__u64[2]"]
    );
    assert_eq!((typed.max_entries, typed.flags), (1 << 31, 1));

    let sized = object.map("sized").unwrap();
    assert_eq!((sized.key.size, sized.value, sized.extra), (0, Shape::untyped(12), 3));
    assert_eq!(object.map("arena").unwrap().extra, 1 << 44);

    let outer = object.map("outer").unwrap();
    assert_eq!(outer.slots, [(0, "second".into()), (3, "first".into())]);
    let inner = outer.inner.as_ref().unwrap();
    assert_eq!((outer.value.size, inner.value.size, inner.max_entries), (4, 2, 5));
    assert_eq!(object.map("stages").unwrap().slots, [(2, "stage".into())]);

    let programs: Vec<_> =
        object.programs.iter().map(|p| (p.name.as_str(), &p.kind, p.frags)).collect();
    assert_eq!(programs, [("stage", &Kind::Xdp, true), ("start", &Kind::Xdp, true)]);
}

#[test]
fn data_sections_are_maps_of_their_variables() {
    let object = fixture("values");
    let mut maps: Vec<_> = object.maps.iter().map(|map| (map.name.as_str(), map.role)).collect();
    maps.sort_by_key(|&(name, _)| name);
    assert_eq!(
        maps,
        [
            (".bss", Role::Data),
            (".data", Role::Data),
            (".data.tuning", Role::Data),
            (".rodata", Role::ReadOnlyData)
        ]
    );

    let bss = object.map(".bss").unwrap().value;
    let bytes = object.encode(bss, &json!({"seen": 5})).unwrap();
    let table: serde_json::Value = decoded(&object, bss, &bytes).parse().unwrap();
    assert_eq!(table, json!({"seen": 5, "pass.calls": 0}));

    let mut fixed: Vec<_> =
        object.globals.iter().filter(|g| !g.settable).map(|g| g.name.as_str()).collect();
    fixed.sort_unstable();
    assert_eq!(fixed, ["pass.____fmt", "pass.calls"]);
}

#[test]
fn the_loader_follows_the_rule() {
    let map =
        |attributes| format!(r#"struct {{ int (*max_entries)[1]; {attributes} }} m SEC(".maps");"#);
    let legacy = r#"int m[5] SEC("maps") = {2, 4, 4, 1};"#;
    let tc = r#"SEC("tc") int f(void *c) { return 0; }"#;
    for (source, expected) in [
        (map("int (*type)[2];"), Loader::Aya),
        (map("int (*type)[2]; int (*numa_node)[1];"), Loader::Libbpf),
        (map("int (*type)[29];"), Loader::Libbpf),
        (map("int (*type)[3]; int (*values[])(void *);"), Loader::Libbpf),
        (map("int (*type)[12]; struct { int (*type)[2]; } *values[];"), Loader::Aya),
        (tc.replace("tc", "classifier"), Loader::Aya),
        (tc.into(), Loader::Aya),
        (tc.replace("tc", "netkit/peer"), Loader::Libbpf),
        (format!("{legacy} {tc}"), Loader::Aya),
        (r#"struct { int a; } ops SEC(".struct_ops.link");"#.into(), Loader::Libbpf),
        ("extern int e; int f(void) { return e; }".into(), Loader::Libbpf),
        ("struct s { int a; } __attribute__((preserve_access_index)); int f(struct s *s) { return s->a; }".into(), Loader::Libbpf),
    ] {
        let object = Object::parse(&compile(&["-g"], &format!("{source} {PROGRAM}"))).unwrap();
        assert_eq!(object.loader, expected, "{source}");
    }
    assert_eq!(fixture("values").loader, Loader::Aya);
    assert_eq!(fixture("maps").loader, Loader::Libbpf);
}

#[test]
fn what_is_no_object_is_refused_with_its_cause() {
    let refusal = |bytes: &[u8]| Object::parse(bytes).unwrap_err();
    let foreign_order = if cfg!(target_endian = "big") { "bpfel" } else { "bpfeb" };
    assert_eq!(refusal(b""), Error::Empty);
    assert_eq!(refusal(PROGRAM.as_bytes()), Error::NotElf);
    assert_eq!(refusal(&compile(&["-emit-llvm"], PROGRAM)), Error::Bitcode);
    assert_eq!(refusal(&compile(&["-target", foreign_order], PROGRAM)), Error::WrongByteOrder);
    assert_eq!(
        refusal(&compile(&["-target", "x86_64"], PROGRAM)),
        Error::WrongMachine("x86-64".into())
    );
    assert_eq!(refusal(&compile(&[], "int f(void) { return 1; }")), Error::NoPrograms);
    let with = |declaration| refusal(&compile(&[], &format!("{declaration} {PROGRAM}")));
    assert_eq!(with(r#"struct { int (*type)[2]; } m SEC(".maps");"#), Error::MapsWithoutBtf);
    assert!(with("char vast[1 << 30];").to_string().contains("over 256 MiB"));
}

#[test]
fn the_bytes_need_no_alignment() {
    let shifted = [&[0], fixture_bytes("maps").as_slice()].concat();
    assert_eq!(Object::parse(&shifted[1..]).unwrap().maps, fixture("maps").maps);
}

#[test]
fn an_aya_ebpf_object_has_legacy_maps_and_plain_globals() {
    let bytes = std::fs::read(top().join("target/ebpf/rust/counter.bpf.o"))
        .expect("run scripts/build-ebpf-rust first");
    let object = Object::parse(&bytes).unwrap();
    assert_eq!(object.loader, Loader::Aya);
    assert_eq!(object.programs.len(), 2);
    assert_eq!(object.program("count_tc").unwrap().kind, Kind::Tc);
    let packets = object.map("PACKETS").unwrap();
    assert_eq!(
        (map_type_name(packets.map_type), packets.key.size, packets.value.size),
        ("percpu_array", 4, 8)
    );

    let step = shape(&object, "STEP");
    assert_eq!(object.describe(step), "u64");
    assert_eq!(decoded(&object, step, &object.initial_value(object.global("STEP").unwrap())), "1");
    assert!(object.encode(step, &json!(-1)).is_err());
}

#[test]
fn xdp_tools_objects_are_read() {
    let directory = PathBuf::from(format!("/usr/lib/{}-linux-gnu/bpf", std::env::consts::ARCH));
    let read = |path: PathBuf| {
        Object::parse(&std::fs::read(&path).unwrap())
            .unwrap_or_else(|error| panic!("{path:?}: {error}"))
    };
    for entry in directory.read_dir().expect("install the package xdp-tools") {
        let object = read(entry.unwrap().path());
        for global in &object.globals {
            let bytes = object.initial_value(global);
            let value = decoded(&object, global.shape, &bytes).parse().unwrap();
            assert_eq!(object.encode(global.shape, &value), Ok(bytes), "{}", global.name);
        }
    }
    let filter = read(directory.join("xdpfilt_alw_all.o"));
    assert_eq!(filter.program("xdpfilt_alw_all").unwrap().kind, Kind::Xdp);
    let key = |map, text: &str| filter.encode(filter.map(map).unwrap().key, &text.into()).unwrap();
    assert_eq!(key("filter_ipv4", "192.0.2.1"), [192, 0, 2, 1]);
    assert_eq!(key("filter_ipv6", "::1"), 1_u128.to_be_bytes());
    assert_eq!(key("filter_ethernet", "02:00:00:00:00:01"), [2, 0, 0, 0, 0, 1]);
}
