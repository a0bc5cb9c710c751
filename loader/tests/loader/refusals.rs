//! What both loaders say about a request that cannot be met.

use std::fs;

use bpfapp_loader::{Cause, Error, Patch, Subject};
use bpfapp_object::Loader;

use crate::generate::Random;
use crate::objects::run;
use crate::rig::{Application, LOADERS, Rig, built, fixture};

/// Also checks that nothing was left pinned.
fn refusal(application: Application) -> Error {
    let error = application.try_load().unwrap_err();
    assert_eq!(fs::read_dir(&application.directory).unwrap().count(), 0);
    println!("{:?}: {error}", error.subject);
    error
}

fn refuse_program(rig: &Rig, loader: Loader, object: &str, program: &str, parts: &[&str]) {
    let error = refusal(rig.application(&fixture(object), |n| n == program).by(loader));
    assert_eq!(error.cause, Cause::Refused, "{error}");
    assert!(error.message.lines().count() <= 12, "{error}");
    for part in parts {
        assert!(error.message.contains(part), "{loader:?}: {error}");
    }
}

#[test]
fn the_verifier_s_reason_is_short_and_plain() {
    let rig = Rig::new();
    for loader in LOADERS {
        let refuse = |program, parts| refuse_program(&rig, loader, "data", program, parts);
        refuse("out_of_bounds", &["invalid access to packet", "*(u8 *)"]);
        refuse("future_helper", &["this kernel lacks helper number 9999"]);
        refuse("foreign_helper", &["lacks the helper bpf_skb_pull_data"]);
        refuse_program(&rig, loader, "proprietary", "needs_gpl_xdp", &["GPL"]);

        let both = |name: &str| matches!(name, "add" | "out_of_bounds");
        let error = refusal(rig.application(&fixture("data"), both).by(loader));
        assert_eq!(error.subject, Subject::Program("out_of_bounds".into()));
    }
}

#[test]
fn the_reason_survives_a_log_that_overflows() {
    let endless = Rig::new().application(&fixture("data"), |name| name == "endless");
    match endless.by(Loader::Aya).try_load() {
        Err(error) => {
            assert_eq!(error.cause, Cause::Refused, "{error}");
            assert!(error.message.contains("too large"), "{error}");
        }
        // Recent verifiers see through the fixture.
        Ok(()) => assert!(crate::kernel::version() > (6, 12)),
    }
}

#[test]
fn what_the_kernel_lacks_is_named() {
    let rig = Rig::new();
    let refuse = |program, parts| refuse_program(&rig, Loader::Libbpf, "kernel", program, parts);
    refuse("missing_kfunc", &["this kernel lacks the kfunc no_such_kfunc"]);
    refuse("missing_option", &["CONFIG_NO_SUCH_OPTION"]);
    refuse("missing_type", &["no_such_type"]);
    for loader in LOADERS {
        refuse_program(&rig, loader, "fields", "missing_field", &["lacks a type or field"]);
    }
}

#[test]
fn a_program_that_cannot_be_relocated_harms_only_itself() {
    let rig = Rig::new();
    for loader in LOADERS {
        let only = |wanted| rig.application(&fixture("stray"), |name| name == wanted).by(loader);
        assert_eq!(run(only("sound").loaded().program("sound")), 3);
        let error = refusal(only("unrelocatable"));
        assert_eq!(error.subject, Subject::Program("unrelocatable".into()));
    }
}

#[test]
fn a_function_to_trace_is_looked_up_in_the_kernel() {
    crate::kernel::load_conntrack();
    let rig = Rig::new();
    for loader in LOADERS {
        let tracer = |program, function: Option<&str>| {
            let mut tracer = rig.application(&fixture("tracing"), |name| name == program);
            tracer.request.programs[0].function = function.map(Into::into);
            tracer.by(loader)
        };
        assert_eq!(refusal(tracer("on_entry", None)).cause, Cause::NoTarget);
        assert_eq!(refusal(tracer("on_exit", Some("nor_this"))).cause, Cause::NoTarget);
        assert!(refusal(tracer("on_exit", None)).message.contains("names no function"));

        // Some kernels refuse all such programs, and the message has to say so.
        for function in ["do_sys_openat2", "nf_conntrack_in"] {
            let Err(error) = tracer("on_entry", Some(function)).try_load() else {
                continue;
            };
            println!("{error}");
            assert_eq!(error.cause, Cause::Refused);
            assert!(error.message.contains("this kernel refuses to load"), "{error}");
        }
    }
}

#[test]
fn a_request_that_does_not_match_the_object() {
    let rig = Rig::new();
    for loader in LOADERS {
        let spoiled = |spoil: &dyn Fn(&mut bpfapp_loader::Load)| {
            let mut adder = rig.application(&fixture("data"), |name| name == "add");
            spoil(&mut adder.request);
            refusal(adder.by(loader)).subject
        };
        let patch = |map: &str, offset| Patch { map: map.into(), offset, bytes: vec![1] };
        let (program, map) =
            (|n: &str| Subject::Program(n.into()), |n: &str| Subject::Map(n.into()));

        assert_eq!(spoiled(&|r| r.programs[0].name = "other".into()), program("other"));
        assert_eq!(spoiled(&|r| r.programs[0].pin.push("nowhere")), program("add"));
        assert_eq!(spoiled(&|r| r.globals.push(patch(".other", 0))), map(".other"));
        assert_eq!(spoiled(&|r| r.globals.push(patch(".data", 4))), map(".data"));
        let empty =
            |r: &mut bpfapp_loader::Load| r.maps.get_mut("history").unwrap().max_entries = Some(0);
        assert_eq!(spoiled(&empty), map("history"));
    }
}

#[test]
fn a_damaged_object_is_an_error_and_no_panic() {
    let rig = Rig::new();
    let random = &mut Random(1);
    for name in ["rust/counter", "counter"] {
        let (whole, mut refused) = (built(name), 0);
        for _ in 0..100 {
            let mut application = rig.application(&whole, |_| true);
            let at = random.below(whole.len() as u64) as usize;
            if random.below(10) == 0 {
                application.bytes.truncate(at);
            } else {
                // The symbols, relocations and section headers are at the end.
                let at = whole.len() - 1 - at % 2500;
                application.bytes[at] ^= 1 << random.below(8);
            }
            refused += usize::from(application.try_load().is_err());
        }
        assert!(refused >= 5, "{name}: {refused}");
    }
}
