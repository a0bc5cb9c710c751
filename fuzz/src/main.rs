//! Each target must neither panic nor use much time or memory, on any bytes. `BPFAPP_FUZZ` names one.

#![no_main]

use std::{
    env, fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use bpfapp_api::{Application, Bytecode, Definition, Fragment, Release, parse_value};
use bpfapp_fuse::{Hook, Instruction, Member, Plan};
use bpfapp_object::{Object, Operations, Shape};

/// Larger values only take longer.
const MAX_VALUE_BYTES: u32 = 4096;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| match env::var("BPFAPP_FUZZ").as_deref() {
    Ok("drop-in") => drop_in,
    Ok("object") => object,
    Ok("value") => value,
    Ok("fuser") => fuser,
    Ok("layer") => layer,
    other => panic!("no such target: {other:?}"),
});

static OBJECTS: LazyLock<Vec<Bytecode>> = LazyLock::new(|| {
    let names = "tests/object/values firewall counter latency signals rust/filter tests/cgroup \
        tests/kernel_hooks tests/mixed tests/probes tests/reporter tests/socket_hooks";
    let read = |name| {
        let path = in_target(&format!("ebpf/{name}.bpf.o"));
        Bytecode::parse(path.clone(), fs::read(path).unwrap()).unwrap()
    };
    names.split(' ').map(read).collect()
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| TARGET(bytes));

fn in_target(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("target").join(path)
}

const LIST: &str = "fuzz/drop-in/list";

fn only_the_list(file: &fs::File) -> io::Result<()> {
    let is_list = file.metadata()?.ino() == fs::metadata(in_target(LIST))?.ino();
    if is_list { Ok(()) } else { Err(io::ErrorKind::PermissionDenied.into()) }
}

/// A NUL parts the drop-in from an override, and a 1 those from a file of entries, named `list`.
/// What `apply` keeps of the drop-in must parse too.
fn drop_in(bytes: &[u8]) {
    let mut parts = bytes.splitn(2, |byte| *byte == 1);
    let (text, kernel) =
        (String::from_utf8_lossy(parts.next().unwrap()), Release::new("6.12.3-1+"));
    let list = in_target(LIST);
    let _ = fs::remove_file(&list);
    parts.for_each(|entries| fs::write(&list, entries).unwrap());
    let parse = |text: &str| Fragment::parse(&list.with_file_name("app.toml"), text);
    let mut fragments = Vec::from_iter(text.split('\0').map(parse));
    if let (Some(text), Ok(fragment)) = (text.split('\0').next(), &fragments[0])
        && let Ok(source) = fragment.source(&kernel)
        && let Err(fault) = parse(&fragment.relocate(text, source.as_ref().map(|it| (it, "copy"))))
    {
        panic!("{fault}");
    }
    fragments.insert(0, parse("bytecode = 'a.o'"));
    let Ok(definition) = Definition::merge(&"app".parse().unwrap(), fragments) else { return };
    let _ = definition.to_annotated_toml();
    let Ok(Some(source)) = definition.source(&kernel) else { return };
    for bytecode in &*OBJECTS {
        if let Ok(bound) = Application::bind(&definition, &source, bytecode, only_the_list) {
            parse(&bound.application.as_rolled_back()).unwrap();
            let record = serde_json::to_string(&bound.application).unwrap();
            assert_eq!(serde_json::from_str::<Application>(&record).unwrap(), bound.application);
        }
    }
}

fn shapes(object: &Object) -> impl Iterator<Item = Shape> {
    let of_maps = object.maps.iter().flat_map(|map| [map.key, map.value]);
    let all = object.globals.iter().map(|global| global.shape).chain(of_maps);
    all.filter(|shape| shape.size <= MAX_VALUE_BYTES).take(64)
}

/// All that the daemon does with an object in its own process.
fn object(bytes: &[u8]) {
    let Ok(object) = Object::parse(bytes) else { return };
    for (shape, other) in shapes(&object).zip(shapes(&object).skip(1).chain(shapes(&object))) {
        let _ = object.describe(shape);
        assert_eq!(object.layout_changes("", shape, &object, shape), [""; 0]);
        object.layout_changes("", shape, &object, other);
        let value = Vec::from_iter(bytes.iter().cycle().take(shape.size as usize).copied());
        object.decode_for_reading(shape, &value, &mut String::new());
        let _ = object.encode(shape, &decode(&object, shape, &value).unwrap_or_default());
    }
    let small = object.globals.iter().filter(|global| global.shape.size <= MAX_VALUE_BYTES);
    small.for_each(|global| drop(object.initial_value(global)));
    let programs = Vec::from_iter(object.programs.iter().map(|program| &*program.name));
    let _ = Operations::read(bytes, &programs);
    let _ = bpfapp_object::programs_reached_from(bytes, &programs);
    let _ =
        bpfapp_object::weaken_unused_externs(&mut bytes.to_vec(), &programs[..programs.len() / 2]);
}

fn decode(object: &Object, shape: Shape, bytes: &[u8]) -> serde_json::Result<serde_json::Value> {
    let mut json = String::new();
    object.decode(shape, bytes, &mut json);
    serde_json::from_str(&json)
}

/// Whatever is typed, or is in a map, reads back as the same bytes.
fn value(bytes: &[u8]) {
    let (object, typed) = (&OBJECTS[0].object, parse_value(&String::from_utf8_lossy(bytes)));
    for shape in shapes(object) {
        let mut raw = bytes.to_vec();
        raw.resize(shape.size as usize, 0);
        let from_map = object.encode(shape, &decode(object, shape, &raw).unwrap()).unwrap();
        let is_raw = typed.get("hex").or(typed.get("bytes")).is_some();
        for encoded in
            object.encode(shape, &typed).into_iter().filter(|_| !is_raw).chain([from_map])
        {
            let shown = decode(object, shape, &encoded).unwrap();
            assert_eq!(
                decode(object, shape, &object.encode(shape, &shown).unwrap()).unwrap(),
                shown
            );
        }
    }
}

/// Each instruction with the code 0xff starts a member, and holds its settings.
fn fuser(bytes: &[u8]) {
    let mut members = vec![Member::default()];
    for &[code, registers, a, b, c, d, e, f] in bytes.as_chunks().0 {
        let (offset, immediate) = (i16::from_le_bytes([a, b]), i32::from_le_bytes([c, d, e, f]));
        if code == 0xff {
            let (gpl, standalone) = (registers & 1 == 0, registers & 2 != 0);
            let (proceed_on, verifier_cost) =
                (vec![offset.into(), 2], immediate.cast_unsigned() % 1_000_001);
            members.push(Member { code: Vec::new(), proceed_on, gpl, verifier_cost, standalone });
        } else if let Some(member) = members.last_mut() {
            member.code.push(Instruction::new(
                code,
                registers & 15,
                registers >> 4,
                offset,
                immediate,
            ));
        }
    }
    let hook = if bytes.len().is_multiple_of(2) { Hook::Xdp } else { Hook::Tc };
    let Ok(mut plan) = Plan::new(hook, members) else { return };
    loop {
        for segment in 0..plan.segments().len() {
            // A plan checks that no jump or call leads outside its function.
            let linked = Member { code: plan.link(segment).code, ..Member::default() };
            Plan::new(hook, vec![linked]).unwrap();
        }
        if plan.loosen(0).is_err() {
            return;
        }
    }
}

/// Mends the checksums of tar headers, which would turn away nearly every mutation.
fn layer(bytes: &[u8]) {
    let mut layer = bytes.to_vec();
    for header in layer.as_chunks_mut::<512>().0.iter_mut().filter(|it| it[257..262] == *b"ustar") {
        header[148..156].fill(b' ');
        let sum: u32 = header.iter().copied().map(u32::from).sum();
        header[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    }
    let _ = bpfapp_image::unpack(layer, "title", &mut 0);
}
