use bpfapp_object::Shape;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{decoded, fixture, runner, shape};

/// Each variable of `values.bpf.c` as it decodes.
const CANONICAL: &[(&str, &str)] = &[
    ("small", "200"),
    ("negative", "-300"),
    ("word", "16909060"),
    ("largest", "18446744073709551615"),
    ("least", "-9223372036854775808"),
    ("huge", r#""0x10000000000000000000000000""#),
    ("huge_negative", r#""-18446744073709551616""#),
    ("yes", "true"),
    ("single", "0.1"),
    ("twice", "-2.5e100"),
    ("level", r#""LOUD""#),
    ("slope", r#""DOWN""#),
    ("wide", r#""FAR""#),
    ("port", "443"),
    ("source", r#""192.0.2.1""#),
    ("cookie", "258"),
    ("v4", r#""192.0.2.1""#),
    ("v6", r#""2001:db8::1""#),
    ("v4_bytes", "[192,0,2,1]"),
    ("mac", r#""02:00:00:00:ab:01""#),
    ("comm", r#""a\"b\n""#),
    ("address_text", r#""2001:db8::1""#),
    ("grid", "[[1,2],[3,0]]"),
    ("flags", r#"{"low":5,"tilt":-16,"on":true,"level":"LOUD","long_one":549755813889}"#),
    ("nested", r#"{"tag":9,"whole":16908801,"first":1,"second":2,"third":2,"fourth":1}"#),
    ("network6", r#"{"prefixlen":32,"address":"2001:db8::"}"#),
    ("either", r#"{"v4":"192.0.2.1","v6":"c000:201::"}"#),
    ("seen", "0"),
    ("tuned", "4"),
];

#[test]
fn values_convert_to_and_from_the_compilers_bytes() {
    let object = fixture("values");
    for &(name, text) in CANONICAL {
        let global = object.global(name).unwrap();
        let bytes = object.initial_value(global);
        assert_eq!(decoded(&object, global.shape, &bytes), text, "{name}");
        assert_eq!(
            object.encode(global.shape, &serde_json::from_str(text).unwrap()),
            Ok(bytes),
            "{name}"
        );
    }
}

#[test]
fn other_spellings_give_the_same_bytes() {
    let object = fixture("values");
    for (name, value) in [
        ("largest", json!("0xffff_ffff_ffff_ffff")),
        ("negative", json!("-0x12c")),
        ("yes", json!(1)),
        ("level", json!(7)),
        ("source", json!(0xc000_0201_u32)),
        ("source", json!([192, 0, 2, 1])),
        ("port", json!({"hex": "01BB"})),
        ("port", json!({"bytes": [1, 187]})),
        ("plain_address", json!("192.0.2.1")),
        ("v4", json!({"s_addr": "192.0.2.1"})),
        ("v4_bytes", json!("192.0.2.1")),
        ("v6_bytes", json!("2001:db8::1")),
        ("v6_words", json!("2001:db8::1")),
        ("byte_text", json!("sshd")),
        ("grid", json!([[1, 2], [3]])),
        ("rules", json!([{"protocol": 6, "port": 80, "source": "10.0.0.1", "level": "NORMAL"}])),
        ("nested", json!({"tag": 9, "whole": 0x0102_0201})),
        ("network", json!("192.0.2.0/24")),
        ("network6", json!("2001:db8::/32")),
        ("either", json!("192.0.2.1")),
        ("traffic", json!({"bytes": 0x0505})),
        ("traffic", json!({"bytes": [0, 0, 5, 5]})),
    ] {
        let global = object.global(name).unwrap();
        assert_eq!(
            object.encode(global.shape, &value),
            Ok(object.initial_value(global)),
            "{name} = {value}"
        );
    }
}

#[test]
fn a_value_that_does_not_fit_names_its_place_and_the_remedy() {
    let object = fixture("values");
    for (name, value, expected) in [
        ("small", json!(256), "small: 256 does not fit an unsigned 8-bit integer; give 0 to 255"),
        ("small", json!(-1), "give 0 to 255"),
        ("negative", json!(32768), "give -32768 to 32767"),
        ("word", json!(1.5), "give a whole number"),
        ("word", json!(true), "give a whole number"),
        ("word", json!("192.0.2.256"), "give an IPv4 address"),
        ("word", json!([1, 2]), "give 4, not 2"),
        ("word", json!({"bytes": [1, 2, 3, 256]}), "word[3]: "),
        ("word", json!({"hex": "0g"}), "two digits for each byte"),
        ("huge", json!("9".repeat(40)), "beyond 128 bits"),
        ("yes", json!(2), "give true or false"),
        ("single", json!(1e39), "32-bit float"),
        ("level", json!("loud"), "it has: QUIET, NORMAL, LOUD"),
        ("comm", json!("sixteen-letters!"), "give at most 15"),
        ("comm", json!("a\0b"), "NUL"),
        ("v6_bytes", json!("192.0.2.1"), "give an IPv6 address"),
        ("v6_bytes", json!("2001:db8::g"), "give an IPv6 address"),
        ("mac", json!("02:00:00:00:01"), "give a MAC address"),
        ("grid", json!([[], [], []]), "give at most 2"),
        ("rules", json!([{}, {"port": 70000}]), "rules[1].port: 70000 does not fit"),
        (
            "rules",
            json!([{"prot": 6}]),
            r#"rules[0]: no field "prot"; it has: protocol, port, source, level"#,
        ),
        ("flags", json!({"tilt": 16}), "flags.tilt: 16 does not fit a signed 5-bit integer"),
        ("flags", json!(1), "give a table of its fields: low, "),
        ("nested", json!({"whole": 0, "first": 1}), "give only one of them"),
        ("network", json!("192.0.2.1/24"), r#"the network is "192.0.2.0/24""#),
        ("network", json!("192.0.2.0/33"), "give 0 to 32"),
        ("network", json!("2001:db8::/32"), "not an IPv4 network"),
    ] {
        let error =
            object.encode(shape(&object, name), &value).unwrap_err().within(name).to_string();
        assert!(error.contains(expected), "{name} = {value}: {error}");
    }
}

#[test]
fn bytes_with_no_type_are_numbers_addresses_or_hex() {
    let object = fixture("values");
    let encode = |size, value| object.encode(Shape::untyped(size), &value);
    assert_eq!(encode(2, json!(513)).unwrap(), 513_u16.to_ne_bytes());
    assert_eq!(encode(2, json!(-1)).unwrap(), [255, 255]);
    assert_eq!(encode(4, json!("10.0.0.1")).unwrap(), [10, 0, 0, 1]);
    assert_eq!(
        encode(8, json!("10.0.0.0/8")).unwrap(),
        [8_u32.to_ne_bytes(), [10, 0, 0, 0]].concat()
    );
    assert!(encode(2, json!(65536)).is_err());
    assert!(encode(8, json!("word")).is_err());
    assert!(encode(3, json!(1)).unwrap_err().message.contains("no BTF"));
    assert_eq!(decoded(&object, Shape::untyped(2), &513_u16.to_ne_bytes()), "513");
    assert_eq!(decoded(&object, Shape::untyped(3), &[1, 2, 255]), r#"{"hex":"0102ff"}"#);
    assert_eq!(decoded(&object, shape(&object, "word"), &[1]), r#"{"hex":"01"}"#);
}

#[test]
fn any_bytes_survive_a_round_trip() {
    let object = fixture("values");
    // Zeros and ASCII are common enough to make strings, booleans and enum names.
    let byte = prop_oneof![Just(0), Just(0), Just(1), 0..128_u8, any::<u8>()];
    let outcome = runner(300).run(&prop::collection::vec(byte, 32), |noise| {
        for global in &object.globals {
            let bytes = &noise[..global.shape.size as usize];
            let text = decoded(&object, global.shape, bytes);
            let value: Value = serde_json::from_str(&text).unwrap();
            let again = object.encode(global.shape, &value).unwrap();
            prop_assert_eq!(decoded(&object, global.shape, &again), text);
            let has_padding = ["rules", "flags", "nested"].contains(&global.name.as_str());
            prop_assert!(has_padding || again == bytes, "{}: {value}", global.name);
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn types_are_described_as_the_source_spells_them() {
    let object = fixture("values");
    for (name, expected) in [
        ("word", "__u32"),
        ("rules", "struct rule[2]"),
        ("grid", "__u16[2][2]"),
        ("level", "enum level"),
        ("either", "union"),
    ] {
        assert_eq!(object.describe(shape(&object, name)), expected);
    }
    assert_eq!(object.describe(Shape::untyped(12)), "12 bytes");
    assert_eq!(object.shape_named("rule").unwrap().size, 12);
}
