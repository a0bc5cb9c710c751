//! Counts the programs of each object that libbpf loads and attaches, and those that run from a
//! drop-in. `scripts/coverage` runs it in a guest.

use std::{
    collections::BTreeSet,
    env,
    path::Path,
    process::ExitCode,
    sync::atomic::{AtomicU32, Ordering},
};

use bpfapp_tests::{App, Callee, Rig, ip, kernel, sampling_event};
use libbpf_rs::{Link, ObjectBuilder, ProgramMut, UprobeOpts};

/// A program's name and its section.
type Program = (String, String);

const INTERFACE: &str = "eth0";
const FUNCTION: &str = "probed_a";

/// Those of `programs` that work, given a way to try several that fails if any of them does.
fn working(
    programs: &[Program],
    attempt: &impl Fn(&[Program]) -> Option<Vec<Program>>,
) -> Vec<Program> {
    if programs.is_empty() {
        return Vec::new();
    }
    attempt(programs).unwrap_or_else(|| {
        let (left, right) = programs.split_at(programs.len() / 2);
        if left.is_empty() {
            Vec::new()
        } else {
            [working(left, attempt), working(right, attempt)].concat()
        }
    })
}

/// A uprobe's section may name a function and no file, which is no target.
fn completed(section: String) -> String {
    match section.split_once('/') {
        Some((kind @ ("uprobe" | "uretprobe"), rest)) if !rest.contains(':') => kind.into(),
        _ => section,
    }
}

fn attach(program: &ProgramMut, section: &str, callee: &Path) -> libbpf_rs::Result<Link> {
    match section {
        "xdp" => program.attach_xdp(kernel::ifindex(INTERFACE)),
        "perf_event" => program.attach_perf_event(sampling_event()),
        "usdt" => program.attach_usdt(-1, callee, "callee", "number"),
        "uprobe" | "uretprobe" => {
            let (retprobe, func_name) = (section == "uretprobe", Some(FUNCTION.into()));
            program.attach_uprobe_with_opts(
                -1,
                callee,
                0,
                UprobeOpts { retprobe, func_name, ..Default::default() },
            )
        }
        _ => program.attach(),
    }
}

/// The same targets as [`attach`] gives.
fn link(section: &str, callee: &Path) -> String {
    match section {
        "xdp" => format!("interface = '{INTERFACE}'"),
        "perf_event" => "frequency = 1".into(),
        "usdt" => format!("target = {callee:?}, probe = 'callee:number'"),
        "uprobe" | "uretprobe" => format!("target = {callee:?}, function = '{FUNCTION}'"),
        _ => String::new(),
    }
}

fn by_libbpf(object: &Path, programs: &[Program], callee: &Path) -> Option<Vec<Program>> {
    let is_named =
        |name: &std::ffi::OsStr| programs.iter().find(|(wanted, _)| name == wanted.as_str());
    // A map that asks for a pin must not be found by the next object.
    static ATTEMPTS: AtomicU32 = AtomicU32::new(0);
    let pins = format!("/sys/fs/bpf/coverage{}", ATTEMPTS.fetch_add(1, Ordering::Relaxed));
    let mut opened = ObjectBuilder::default().pin_root_path(pins).ok()?.open_file(object).ok()?;
    for mut program in opened.progs_mut() {
        program.set_autoload(is_named(program.name()).is_some());
    }
    let loaded = opened.load().ok()?;
    let attached = loaded.progs_mut().filter_map(|program| {
        let named = is_named(program.name())?;
        attach(&program, &named.1, callee).ok().map(|_| named.clone())
    });
    Some(attached.collect())
}

fn by_us(rig: &Rig, object: &Path, programs: &[Program], callee: &Path) -> Option<Vec<Program>> {
    let add = |app: App, (name, section): &Program| app.link(name, link(section, callee));
    let status = rig.submit("app", programs.iter().fold(App::new(object), add));
    rig.delete("app");
    let is_attached =
        |(name, _): &&Program| status.program(name)["links"][0]["state"] == "attached";
    (!status.links().is_empty()).then(|| programs.iter().filter(is_attached).cloned().collect())
}

fn main() -> ExitCode {
    libbpf_rs::set_print(None);
    let rig = Rig::start_in_guest();
    let callee = rig.scratch("callee");
    Callee::install(&callee);
    ip(&format!("link add {INTERFACE} type veth"));
    println!("{:28} programs libbpf bpfapp", "object");
    let (mut totals, mut is_behind) = ([0; 3], false);
    for object in env::args().skip(1) {
        let object = &std::path::absolute(object).unwrap();
        let text = |text: &std::ffi::OsStr| text.to_string_lossy().into_owned();
        let opened = ObjectBuilder::default().open_file(object).unwrap();
        let programs: Vec<_> =
            opened.progs().map(|it| (text(it.name()), completed(text(it.section())))).collect();

        let theirs = working(&programs, &|some| by_libbpf(object, some, &callee));
        let rest: Vec<_> = programs.iter().filter(|it| !theirs.contains(it)).cloned().collect();
        let attempt = |some: &[Program]| by_us(&rig, object, some, &callee);
        let ours =
            BTreeSet::from_iter([working(&theirs, &attempt), working(&rest, &attempt)].concat());

        let counts = [programs.len(), theirs.len(), ours.len()];
        println!(
            "{:28} {:8} {:6} {:6}",
            text(object.file_name().unwrap()),
            counts[0],
            counts[1],
            counts[2]
        );
        for (name, section) in theirs.iter().filter(|program| !ours.contains(program)) {
            println!("  only libbpf: {name} ({section})");
            is_behind = true;
        }
        totals.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
    }
    println!("{:28} {:8} {:6} {:6}", "total", totals[0], totals[1], totals[2]);
    u8::from(is_behind).into()
}
