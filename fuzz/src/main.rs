//! Each target must neither panic nor use much time or memory, on any bytes. `BPFAPP_FUZZ` names one.

#![no_main]

use std::{env, fs, path::Path, sync::LazyLock};

use bpfapp_api::{Application, Bytecode, Definition, Fragment, Release, file::Guard, parse_value};
use bpfapp_fuse::{Hook, Instruction, Member, Plan};
use bpfapp_object::{Object, Shape};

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

static OBJECTS: LazyLock<[Bytecode; 5]> = LazyLock::new(|| {
    ["firewall", "counter", "latency", "signals", "tests/object/values"].map(|name| {
        let path =
            Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../target/ebpf/{name}.bpf.o"));
        Bytecode::parse(path.clone(), fs::read(path).unwrap()).unwrap()
    })
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| TARGET(bytes));

/// A NUL parts the drop-in from an override. What `apply` keeps of it must parse too.
fn drop_in(bytes: &[u8]) {
    let (text, kernel) = (String::from_utf8_lossy(bytes), Release::new("6.12.3-1+"));
    let parse = |text: &str| Fragment::parse(Path::new("/absent/app.toml"), text);
    let fragments = Vec::from_iter(text.split('\0').map(parse));
    if let (Some(text), Ok(fragment)) = (text.split('\0').next(), &fragments[0])
        && let Ok(Some(source)) = fragment.source(&kernel)
        && let Err(fault) = parse(&fragment.relocate(text, Some((&source, "copy"))))
    {
        panic!("{fault}");
    }
    let Ok(definition) = Definition::merge(&"app".parse().unwrap(), fragments) else { return };
    let _ = definition.to_annotated_toml();
    let Ok(Some(source)) = definition.source(&kernel) else { return };
    let no_files: Guard = |_| Err(std::io::ErrorKind::PermissionDenied.into());
    for bytecode in &*OBJECTS {
        if let Ok(bound) = Application::bind(&definition, &source, bytecode, no_files) {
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
    for shape in shapes(&object) {
        let _ = object.describe(shape);
        object.layout_changes("", shape, &object, shape);
        let value = Vec::from_iter(bytes.iter().cycle().take(shape.size as usize).copied());
        let _ = object.encode(shape, &decode(&object, shape, &value).unwrap_or_default());
    }
    let small = object.globals.iter().filter(|global| global.shape.size <= MAX_VALUE_BYTES);
    small.for_each(|global| drop(object.initial_value(global)));
    let programs = Vec::from_iter(object.programs.iter().map(|program| &*program.name));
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
    let (object, typed) = (&OBJECTS[4].object, parse_value(&String::from_utf8_lossy(bytes)));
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
        (0..plan.segments().len()).for_each(|segment| drop(plan.link(segment)));
        if plan.loosen(0).is_err() {
            return;
        }
    }
}

fn layer(bytes: &[u8]) {
    let _ = bpfapp_image::unpack(bytes.into(), "title", &mut 0);
}
