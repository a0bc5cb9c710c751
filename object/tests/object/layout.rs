use bpfapp_object::{Object, Shape};

use crate::{PROGRAM, compile, fixture, shape};

fn changes(name: &str) -> Vec<String> {
    let (old, new) = (fixture("layout_old"), fixture("layout_new"));
    new.layout_changes("value", shape(&new, name), &old, shape(&old, name))
}

#[test]
fn names_of_types_qualifiers_and_added_enum_values_do_not_count() {
    assert_eq!(changes("renamed"), [""; 0]);
    assert_eq!(changes("extended"), [""; 0]);
}

#[test]
fn each_changed_field_has_a_line() {
    assert_eq!(changes("widened"), ["value.bytes: u32 at 8 is now u64 at 8"]);
    assert_eq!(changes("renumbered"), ["value: LARGE = 1 is now 2"]);
    assert_eq!(changes("lengthened"), ["value: u8[4] is now u8[8]"]);
    assert_eq!(
        changes("swapped"),
        ["value.pairs[].b: u16 at 2 is now u16 at 0", "value.pairs[].a: u16 at 0 is now u16 at 2"]
    );
    assert_eq!(
        changes("changed"),
        [
            "value.sign: u32 at 0 is now s32 at 0",
            "value.order: u16 at 4 is now be16 at 4",
            "value.bits: u8:2 at bit 48 is now u8:3 at bit 48",
            "value.new_name: u8 at 7 is new",
            "value.old_name: u8 at 7 is gone",
        ]
    );
}

#[test]
fn only_sizes_count_without_btf() {
    let object = fixture("layout_new");
    let against = |size| {
        object.layout_changes("key", shape(&object, "widened"), &object, Shape::untyped(size))
    };
    assert_eq!(against(16), [""; 0]);
    assert_eq!(against(8), ["key: 8 bytes is now struct(16 bytes)"]);
}

fn data_changes(old: &Object, new: &Object) -> Vec<String> {
    new.layout_changes(
        ".data",
        new.map(".data").unwrap().value,
        old,
        old.map(".data").unwrap().value,
    )
}

#[test]
fn data_sections_compare_by_their_variables() {
    let (old, new) = (fixture("layout_old"), fixture("layout_new"));
    assert_eq!(data_changes(&old, &old), [""; 0]);
    assert_eq!(
        data_changes(&old, &new),
        [".data.added: u32 at 4 is new", ".data.moved: u32 at 4 is now u32 at 8"]
    );

    let without_btf =
        |variables| Object::parse(&compile(&[], &format!("{variables} {PROGRAM}"))).unwrap();
    assert_eq!(
        data_changes(&without_btf("int a = 1, b = 1;"), &without_btf("int a = 1, c = 1;")),
        [".data.c: 4 bytes at 4 is new", ".data.b: 4 bytes at 4 is gone"]
    );
}
