//! Damaged and outlandish objects are refused or read, quickly and without a panic.

use std::ops::Range;

use bpfapp_object::{Error, Object, weaken_unused_externs};
use object::{Object as _, ObjectSection};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::{decoded, fixture, fixture_bytes, runner, shape};

#[test]
fn every_truncation_is_called_one() {
    let bytes = fixture_bytes("maps");
    for length in 4..bytes.len() {
        assert!(
            matches!(Object::parse(&bytes[..length]), Err(Error::Truncated { .. })),
            "{length}"
        );
    }
}

#[test]
fn types_that_are_huge_to_walk_are_cut_short() {
    let object = fixture("intricate");
    assert!(decoded(&object, shape(&object, "branching"), &[1]).len() < 10_000);
    assert_eq!(decoded(&object, shape(&object, "hollow"), &[1]), r#"{"value":1}"#);
    let section = object.map(".bss").unwrap().value;
    assert_eq!(object.layout_changes("", section, &object, section), [""; 0]);
}

#[test]
fn an_enum_that_repeats_a_name_is_the_same_as_itself() {
    let mut bytes = fixture_bytes("layout_old");
    while let Some(at) = bytes.windows(5).position(|name| name == b"LARGE") {
        bytes[at..at + 5].copy_from_slice(b"SMALL");
    }
    let object = Object::parse(&bytes).unwrap();
    let repeating = shape(&object, "renumbered");
    assert_eq!(object.layout_changes("", repeating, &object, repeating), [""; 0]);
}

/// The parts of a file that are read, so that no mutation is wasted on DWARF.
fn parts(bytes: &[u8]) -> Vec<Range<usize>> {
    let file = object::File::parse(bytes).unwrap();
    let read = file.sections().filter(|section| !section.name().unwrap().contains("debug"));
    let ranges = read.filter_map(|section| section.file_range()).filter(|&(_, size)| size >= 4);
    let mut parts: Vec<_> =
        ranges.map(|(start, size)| start as usize..(start + size) as usize).collect();
    let section_table = bytes.len() - 64 * file.sections().count()..bytes.len();
    parts.extend([0..64, section_table]);
    parts
}

fn use_everything(object: &Object, original: &Object) -> Result<(), TestCaseError> {
    let maps = object.maps.iter().flat_map(|map| [map.key, map.value]);
    for shape in maps.chain(object.globals.iter().map(|global| global.shape)) {
        prop_assert!(!object.describe(shape).contains('\n'));
        prop_assert_eq!(object.layout_changes("", shape, object, shape), [""; 0]);
        object.layout_changes("", shape, original, original.maps[0].value);
        if shape.size <= 1024 {
            let text = decoded(object, shape, &vec![0xa5; shape.size as usize]);
            let value = serde_json::from_str(&text).unwrap();
            for value in [value, "10.0.0.0/8".into(), "::1".into(), 1.into()] {
                let size =
                    object.encode(shape, &value).map_or(shape.size as usize, |bytes| bytes.len());
                prop_assert_eq!(size, shape.size as usize);
            }
        }
    }
    for global in &object.globals {
        prop_assert_eq!(object.initial_value(global).len(), global.shape.size as usize);
    }
    Ok(())
}

#[test]
fn mutated_objects_never_panic() {
    // Small numbers make type ids, and so cycles; the others make sizes and offsets overflow.
    let word = prop_oneof![
        0..128_u32,
        0..128_u32,
        Just(u32::MAX),
        any::<u32>(),
        (0..20_u32).prop_map(|kind| kind << 24)
    ];
    let mutations = prop::collection::vec((any::<Index>(), word), 1..6);
    for name in ["values", "maps", "externs"] {
        let (intact, original) = (fixture_bytes(name), fixture(name));
        let words: Vec<_> = parts(&intact)
            .into_iter()
            .flat_map(|part| (part.start..part.end - 3).step_by(4))
            .collect();
        let outcome = runner(700).run(&mutations, |mutations| {
            let mut bytes = intact.clone();
            for (place, word) in mutations {
                bytes[*place.get(&words)..][..4].copy_from_slice(&word.to_ne_bytes());
            }
            if let Ok(object) = Object::parse(&bytes) {
                use_everything(&object, &original)?;
                let programs: Vec<_> =
                    object.programs.iter().map(|program| program.name.as_str()).collect();
                prop_assert_eq!(weaken_unused_externs(&mut bytes, &programs), Ok(()));
            }
            Ok(())
        });
        outcome.unwrap();
    }
}
