//! Tests against objects that real compilers built.

mod codec;
mod damage;
mod externs;
mod layout;
mod reading;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Once;

use bpfapp_object::{Object, Shape};
use proptest::test_runner::{Config, RngSeed, TestRunner};

fn top() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().to_owned()
}

fn fixture_bytes(name: &str) -> Vec<u8> {
    static BUILD: Once = Once::new();
    let path = |name: &str| top().join(format!("target/ebpf/tests/object/{name}.bpf.o"));
    BUILD.call_once(|| {
        let names = ["values", "maps", "externs", "layout_old", "layout_new", "intricate"];
        let make =
            Command::new("make").arg("-sC").arg(top().join("ebpf")).args(names.map(path)).status();
        assert!(make.unwrap().success(), "the fixtures do not build");
    });
    std::fs::read(path(name)).unwrap()
}

fn fixture(name: &str) -> Object {
    Object::parse(&fixture_bytes(name)).unwrap()
}

/// Compiles a few lines of C. `flags` come after `-target bpf`, and so can replace it.
fn compile(flags: &[&str], source: &str) -> Vec<u8> {
    let mut clang = Command::new(std::env::var("CLANG").unwrap_or("clang-19".into()))
        .args([
            "-O2",
            "-target",
            "bpf",
            "-c",
            "-xc",
            "-",
            "-o",
            "-",
            "-DSEC(name)=__attribute__((section(name), used))",
        ])
        .args(flags)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    clang.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let output = clang.wait_with_output().unwrap();
    assert!(output.status.success(), "{source}");
    output.stdout
}

const PROGRAM: &str = r#"SEC("xdp") int pass(void *ctx) { return 2; }"#;

fn shape(object: &Object, global: &str) -> Shape {
    object.global(global).unwrap_or_else(|| panic!("no global {global}")).shape
}

fn decoded(object: &Object, shape: Shape, bytes: &[u8]) -> String {
    let mut json = String::new();
    object.decode(shape, bytes, &mut json);
    json
}

fn runner(cases: u32) -> TestRunner {
    TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })
}
