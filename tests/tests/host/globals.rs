//! A global holds what the drop-in says, as the program reads it.

use std::net::Ipv6Addr;

use bpfapp_tests::{Hook::Xdp, *};

fn reader() -> App {
    App::fixture("globals").link("read_globals", Xdp.on("eth0"))
}

#[track_caller]
fn assert_read(rig: &Rig, name: &str, expected: &[u8]) {
    let padded = |bytes: &[u8]| [bytes, &[0; 16][bytes.len()..]].concat();
    let read = rig.map("app", "readback").values(&padded(name.as_bytes()));
    assert_eq!(read, [padded(expected)], "the global {name}");
}

#[test]
fn the_program_reads_each_type_as_declared() {
    let ipv6: Ipv6Addr = "2001:db8::1".parse().unwrap();
    let globals: &[(&str, &str, &[u8])] = &[
        ("byte", "255", &[255]),
        ("offset", "-32768", &i16::MIN.to_ne_bytes()),
        ("word", "305419896", &305_419_896_u32.to_ne_bytes()),
        ("wide", "'0xffffffffffffffff'", &[0xff; 8]),
        ("debt", "-5_000_000_000", &(-5_000_000_000_i64).to_ne_bytes()),
        ("flag", "true", &[1]),
        ("colour", "'BLUE'", &(-2_i32).to_ne_bytes()),
        ("label", "'seven77'", b"seven77\0"),
        ("list", "[1, 2]", &[1_u16, 2, 0, 0].map(u16::to_ne_bytes).concat()),
        ("rule", "{ protocol = 17, port = 53 }", &[17, 0, 0, 53, 0, 0, 0, 0]),
        ("net_port", "0x1234", &[0x12, 0x34]),
        ("net_word", "0x01020304", &[1, 2, 3, 4]),
        ("ipv4", "'192.0.2.1'", &[192, 0, 2, 1]),
        ("ipv6", "'2001:db8::1'", &ipv6.octets()),
        ("mac", "'02:00:00:00:00:fe'", &[2, 0, 0, 0, 0, 0xfe]),
        ("raw_bytes", "{ bytes = [1, 2, 3, 4] }", &[1, 2, 3, 4]),
        ("raw_hex", "{ hex = '0a0b0c0d' }", &[10, 11, 12, 13]),
        ("in_data", "7", &7_u32.to_ne_bytes()),
        ("in_bss", "8", &8_u32.to_ne_bytes()),
    ];
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", globals.iter().fold(reader(), |app, (name, value, _)| app.global(name, value)));
    wire.trail();
    for (name, _, bytes) in globals {
        assert_read(&rig, name, bytes);
    }
    assert_read(&rig, "untouched", &1234_u32.to_ne_bytes());
}

#[test]
fn a_constant_no_longer_declared_returns_to_the_objects_value() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", reader().global("untouched", 1));
    rig.run("app", reader());
    wire.trail();
    assert_read(&rig, "untouched", &1234_u32.to_ne_bytes());
}

#[test]
fn a_value_that_does_not_fit_is_an_error_and_changes_nothing() {
    let rig = Rig::start();
    let _wire = Wire::new("eth0");
    rig.run("app", reader());
    let ids = rig.ids("app");
    for (name, value) in [
        ("byte", "256"),
        ("byte", "-1"),
        ("offset", "32768"),
        ("word", "4294967296"),
        ("word", "1.5"),
        ("word", "'many'"),
        ("wide", "'0x1ffffffffffffffff'"),
        ("flag", "2"),
        ("colour", "'PINK'"),
        ("label", "'far too long'"),
        ("list", "[1, 2, 3, 4, 5]"),
        ("list", "[65536]"),
        ("rule", "{ prot = 17 }"),
        ("net_port", "65536"),
        ("ipv4", "'192.0.2.256'"),
        ("ipv4", "'2001:db8::1'"),
        ("mac", "'02:00:00:00:00:00:01'"),
        ("raw_bytes", "{ bytes = [1, 2] }"),
        ("raw_hex", "{ hex = '0a0b0c0g' }"),
    ] {
        println!("{name} = {value}");
        rig.submit("app", reader().global(name, value)).is("degraded").says(&["app.toml:3", name]);
    }
    assert_eq!(rig.ids("app"), ids);
}
