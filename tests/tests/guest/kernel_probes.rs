//! kprobe, kretprobe, fentry and fexit.

use std::{fs::File, os::fd::AsRawFd};

use bpfapp_tests::*;

const FUNCTION: &str = "__sys_accept4";
const ABSENT_DESCRIPTOR: i32 = 12345;
/// As the fixtures record them: the low 32 bits.
const ARGUMENT: u64 = ABSENT_DESCRIPTOR as u64;
const RESULT: u64 = (-libc::EBADF).cast_unsigned() as u64;

fn call_function(descriptor: i32) {
    nix::sys::socket::accept4(descriptor, nix::sys::socket::SockFlag::empty()).unwrap_err();
}

struct Probe {
    fixture: &'static str,
    program: &'static str,
    kind: &'static str,
    records: u64,
}

fn a_probe_fires_once_through_a_restart_and_an_upgrade(probe: Probe) {
    let rig = Rig::start_in_guest();
    let app = App::tracer(probe.fixture).link(probe.program, format!("function = '{FUNCTION}'"));
    let status = rig.run("app", &app);
    assert_eq!(status.program(probe.program)["type"], probe.kind);
    assert_eq!(status.targets("attached"), [FUNCTION]);
    let program = rig.program_id("app", probe.program);
    let links = kernel::links_of(program);
    call_function(ABSENT_DESCRIPTOR);
    assert_eq!(rig.events("app"), (1, probe.records));

    rig.kill_daemon();
    call_function(ABSENT_DESCRIPTOR);
    rig.start_daemon();
    rig.ctl("reload").succeeds();
    call_function(ABSENT_DESCRIPTOR);
    assert_eq!(rig.events("app").0, 3);
    assert_eq!(kernel::links_of(program), links);

    rig.run("app", app.global("step", 10));
    eventually("the old program is gone", || !kernel::has_program(program));
    call_function(ABSENT_DESCRIPTOR);
    assert_eq!(rig.events("app").0, 13);

    let program = rig.program_id("app", probe.program);
    rig.delete("app");
    eventually("the program is gone", || !kernel::has_program(program));
}

cases!(a_probe_fires_once_through_a_restart_and_an_upgrade:
    kprobe = Probe { fixture: "probes", program: "on_kernel_call", kind: "kprobe", records: ARGUMENT },
    kretprobe = Probe { fixture: "probes", program: "on_kernel_return", kind: "kretprobe", records: RESULT },
    fentry = Probe { fixture: "trampolines", program: "on_entry", kind: "fentry", records: ARGUMENT },
    fexit = Probe { fixture: "trampolines", program: "on_exit", kind: "fexit", records: RESULT },
);

#[test]
fn a_section_can_name_the_function() {
    let rig = Rig::start_in_guest();
    rig.run("kprobe", App::tracer("probes").link("on_accept", ""));
    rig.run("fentry", App::tracer("trampolines").link("on_entry", ""));
    let file = File::open("/dev/null").unwrap();
    call_function(file.as_raw_fd());
    let once = (1, file.as_raw_fd() as u64);
    assert_eq!([rig.events("kprobe"), rig.events("fentry")], [once, once]);
}

#[test]
fn a_link_can_send_fentry_to_another_function_than_its_section() {
    let rig = Rig::start_in_guest();
    rig.run(
        "app",
        App::tracer("trampolines").link("on_nothing", format!("function = '{FUNCTION}'")),
    );
    call_function(ABSENT_DESCRIPTOR);
    assert_eq!(rig.events("app").0, 1);
}

#[test]
fn a_kprobe_takes_an_offset() {
    let rig = Rig::start_in_guest();
    let at = |offset| {
        App::tracer("probes")
            .link("on_kernel_call", format!("function = '{FUNCTION}', offset = {offset}"))
    };
    rig.submit("inside", at(1)).is("failed").says(&[FUNCTION]);
    // The body follows the five bytes that ftrace patches, and four more where the kernel has IBT.
    let attaches = |offset| rig.submit("after", at(offset))["state"] == "ready";
    assert!(attaches(5) || attaches(9));
    call_function(ABSENT_DESCRIPTOR);
    assert_eq!(rig.events("after"), (1, ARGUMENT));
}

fn a_function_that_the_kernel_lacks_is_named_unless_optional(
    (fixture, sound, lacking): (&str, &str, &str),
) {
    let rig = Rig::start_in_guest();
    let link = "function = 'no_such_function'";
    rig.submit("strict", App::tracer(fixture).link(lacking, link))
        .is("failed")
        .says(&["no_such_function"]);

    let lenient = App::tracer(fixture).link(sound, "").link(lacking, link).with("optional = true");
    assert_eq!(rig.run("lenient", lenient).targets("skipped"), ["no_such_function"]);
    call_function(ABSENT_DESCRIPTOR);
    assert_eq!(rig.events("lenient").0, 1);
}

cases!(a_function_that_the_kernel_lacks_is_named_unless_optional:
    kprobe = ("probes", "on_accept", "on_kernel_call"),
    fentry = ("trampolines", "on_entry", "on_nothing"),
);
