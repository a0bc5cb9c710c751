//! Bad input is named with its file, line and remedy, and disturbs nothing.

use std::{fs, path::Path};

use bpfapp_tests::{Hook::*, *};
use nix::{sys::stat::Mode, unistd::mkfifo};

/// Spoils a running application's drop-in, and a new one's, beside a neighbour in the same chain.
/// Each message must hold the words, in which `FILE` stands for the drop-in's path.
fn assert_harmless(spoil: impl Fn(&Rig, &Path), words: &[&str]) {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("neighbour", App::guard(Xdp, "eth0").tag(2));
    rig.run("running", App::guard(Xdp, "eth0"));
    let observe = || (rig.ids("neighbour"), rig.ids("running"), wire.attachment());
    let before = observe();
    let traffic = wire.traffic();

    for (name, state) in [("running", "degraded"), ("new", "failed")] {
        let file = rig.drop_in(name);
        spoil(&rig, &file);
        rig.ctl("reload").fails();
        let words =
            Vec::from_iter(words.iter().map(|word| word.replace("FILE", file.to_str().unwrap())));
        let status =
            rig.status(name).is(state).says(&Vec::from_iter(words.iter().map(String::as_str)));
        assert!(status.message().len() < 4000, "a message of {} bytes", status.message().len());
    }
    rig.status("neighbour").is("ready");

    rig.delete("new");
    rig.run("running", App::guard(Xdp, "eth0"));
    assert_eq!(rig.names(), ["neighbour", "running"]);
    traffic.saw_only(&[&[2, 1]]);
    assert_eq!(observe(), before);
}

/// The text follows a first line that names the guard's object.
fn bad_text((text, words): (&str, &[&str])) {
    let text = format!("{}{text}", App::fixture("guard"));
    assert_harmless(|_, file| files::put(file, &text), words);
}

cases!(bad_text:
    syntax = ("\n[programs.guard_xdp", &["FILE:3"]),
    duplicate_key = ("enable = true\nenable = true", &["FILE:3"]),
    wrong_type = ("enable = 'yes'\n[programs.guard_xdp]", &["FILE:2", "true or false"]),
    no_programs = ("", &["FILE", "programs"]),
    unknown_key = ("descripton = ''\n[programs.guard_xdp]", &["FILE:2", "descripton", "description"]),
    unknown_program = ("\n[programs.gaurd]", &["FILE:3", "no program \"gaurd\"", "it has:", "guard_xdp", "guard_tc"]),
    unknown_global = ("[globals]\nprot = 1\n[programs.guard_xdp]", &["FILE:3", "prot", "port"]),
    unknown_map = ("[programs.guard_xdp]\n[maps.hit]\nmax_entries = 1", &["FILE:3", "\"hit\"", "hits"]),
    unknown_policy = ("[programs.guard_xdp]\n[maps.hits]\non_change = 'keep'", &["FILE:4", "recreate", "copy"]),
);

fn bad_link((program, keys, words): (&str, &str, &[&str])) {
    let text = App::fixture("guard").link(program, keys).to_string();
    assert_harmless(|_, file| files::put(file, &text), &[words, &["FILE:3"]].concat());
}

cases!(bad_link:
    unknown_key = ("guard_xdp", "interfase = 'eth0'", &["interfase", "interface"]),
    no_interface = ("guard_xdp", "priority = 1", &["interface"]),
    broken_regex = ("guard_xdp", "interface = '/eth(/'", &["eth("]),
    key_of_another_hook = ("guard_xdp", "interface = 'eth0', direction = 'ingress'", &["direction"]),
    verdict_of_another_hook = ("guard_xdp", "interface = 'eth0', proceed_on = ['shot']", &["shot", "pass"]),
    unknown_mode = ("guard_xdp", "interface = 'eth0', mode = 'fast'", &["native", "generic"]),
    no_direction = ("guard_tc", "interface = 'eth0'", &["direction"]),
);

/// Something that is made at a path, and the words that its error holds.
type Junk = (fn(&Path), &'static [&'static str]);

fn bad_file((make, words): Junk) {
    let spoil = |rig: &Rig, file: &Path| {
        make(&rig.scratch("junk"));
        fs::rename(rig.scratch("junk"), file).unwrap();
    };
    assert_harmless(spoil, &[words, &["FILE"]].concat());
}

cases!(bad_file:
    empty = (|path| files::put(path, ""), &["empty"]),
    not_utf_8 = (|path| files::put(path, b"description = '\xff\xfe'"), &["UTF-8"]),
    no_bytecode = (|path| files::put(path, "[programs.guard_xdp]"), &["bytecode"]),
    deeply_nested = (|path| files::put(path, format!("globals.tag = {}", "[".repeat(100_000))), &["FILE:1"]),
    huge = (huge_file, &["1 MiB"]),
    fifo = (fifo_file, &["regular file"]),
    endless_device = (|path| files::symlink("/dev/zero", path), &["regular file"]),
    dangling_symlink = (|path| files::symlink("nowhere", path), &[]),
);

fn bad_object((make, words): Junk) {
    let spoil = |rig: &Rig, file: &Path| {
        let object = rig.scratch("junk.o");
        let _ = fs::remove_file(&object);
        make(&object);
        files::put(file, App::guard(Xdp, "eth0").bytecode(object).to_string());
    };
    assert_harmless(spoil, &[words, &["FILE:1", "junk.o"]].concat());
}

cases!(bad_object:
    missing = (|_| (), &[]),
    empty = (|path| files::put(path, ""), &[]),
    not_elf = (|path| files::put(path, "int main() {}\n".repeat(9)), &["ELF"]),
    truncated = (|path| files::put(path, &guard_bytes()[..2000]), &["truncated"]),
    for_another_machine = (|path| files::copy("/bin/true", path), &["BPF"]),
    huge = (huge_file, &["64 MiB"]),
    fifo = (fifo_file, &["regular file"]),
);

fn guard_bytes() -> Vec<u8> {
    fs::read(paths::fixture("guard")).unwrap()
}

fn huge_file(path: &Path) {
    fs::File::create(path).unwrap().set_len(1 << 40).unwrap();
}

fn fifo_file(path: &Path) {
    mkfifo(path, Mode::S_IRWXU).unwrap();
}

#[test]
fn a_verifier_refusal_shows_the_lines_that_matter() {
    let text = App::guard(Xdp, "eth0").version("guard_broken").to_string();
    let words = ["FILE:2", "guard_xdp", "invalid mem access"];
    assert_harmless(|_, file| files::put(file, &text), &words);
}

#[test]
fn an_object_with_another_digest_than_declared_is_refused() {
    let object = paths::fixture("guard_v2");
    let text = format!(
        "bytecode = {{ path = {object:?}, sha256 = '{}' }}\n[programs.guard_xdp]",
        "0".repeat(64)
    );
    assert_harmless(|_, file| files::put(file, &text), &["FILE:1", "sha256"]);
}

#[test]
fn a_bad_override_is_blamed_and_not_its_drop_in() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", App::guard(Xdp, "eth0"));
    rig.write("run/bpfapp/apps.d/app.d/local.toml", "\n[globals]\ntag = 300");
    rig.until("app", "degraded").says(&["app.d/local.toml:3"]);
    assert_eq!(wire.trail(), [1]);
}

fn a_hook_that_the_kernel_lacks_is_named_unless_optional(
    (program, keys, target): (&str, &str, &str),
) {
    let rig = Rig::start();
    let app =
        App::tracer("probes").link("on_kill", "").link(program, format!("{keys} = '{target}'"));
    rig.submit("strict", App::tracer("probes").link(program, format!("{keys} = '{target}'")))
        .is("failed")
        .says(&[target]);
    let status = rig.run("lenient", app.with("optional = true")).is_enforced(true);
    assert_eq!(status.targets("skipped"), [target]);
}

cases!(a_hook_that_the_kernel_lacks_is_named_unless_optional:
    tracepoint = ("on_syscall", "name", "syscalls/sys_enter_nothing"),
    kprobe = ("on_kernel_call", "function", "no_such_function"),
);

#[test]
fn a_directory_named_like_a_drop_in_is_an_error() {
    let rig = Rig::start();
    fs::create_dir_all(rig.drop_in("app")).unwrap();
    rig.ctl("reload").fails().says(&["app.toml"]);
}

#[test]
fn a_file_with_an_invalid_name_is_reported_and_the_rest_applied() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.save("good", App::guard(Xdp, "eth0"));
    for name in ["two words", "-dash", "naïve", &"n".repeat(65)] {
        rig.save(name, App::guard(Xdp, "eth0").tag(2));
        rig.ctl("reload").fails().says(&[name]);
        assert_eq!(wire.trail(), [1]);
        fs::remove_file(rig.drop_in(name)).unwrap();
    }
    rig.ctl("reload").succeeds();
}

#[test]
fn a_byte_order_mark_and_crlf_are_accepted_and_lines_still_count() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    let from_windows = |app: App| format!("\u{feff}{app}").replace('\n', "\r\n");
    rig.run("app", from_windows(App::guard(Xdp, "eth0")));
    assert!(wire.blocks());
    rig.submit("app", from_windows(App::guard(Xdp, "eth0").global("tag", 300)))
        .says(&["app.toml:3"]);
}

#[test]
fn a_drop_in_may_fill_its_limit_exactly() {
    let rig = Rig::start();
    let app = App::fixture("guard").program("guard_xdp").to_string();
    let padded = |size: usize| format!("{app}{}", "#".repeat(size - app.len()));
    rig.run("app", padded(1 << 20));
    rig.submit("app", padded((1 << 20) + 1)).is("degraded").says(&["1 MiB"]);
}
