//! Where the things under test were built.

use std::{
    env,
    path::{Path, PathBuf},
};

pub fn work_tree() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A program of the same cargo profile as the running test.
pub fn program(name: &str) -> PathBuf {
    let test = env::current_exe().unwrap();
    let profile = test.ancestors().skip(1).find(|folder| !folder.ends_with("deps")).unwrap();
    built(profile.join(name), "cargo build --workspace")
}

/// A program of someone else's that is not installed on the machine.
pub fn tool(name: &str) -> PathBuf {
    built(work_tree().join("target/tools").join(name), "scripts/install-test-tools")
}

/// The object of `tests/bpf/NAME.bpf.c`.
pub fn fixture(name: &str) -> PathBuf {
    object("tests", name, "make -C ebpf fixtures")
}

/// The object of `ebpf/NAME.bpf.c`.
pub fn example(name: &str) -> PathBuf {
    object(".", name, "make -C ebpf")
}

pub fn rust_example(name: &str) -> PathBuf {
    object("rust", name, "scripts/build-ebpf-rust")
}

/// An object from Debian's libbpf-tools.
pub fn debian_tracer(name: &str) -> PathBuf {
    object("libbpf-tools", name, "scripts/extract-tracers")
}

/// An object from Debian's xdp-tools.
pub fn debian_xdp_tool(name: &str) -> PathBuf {
    let path = format!("/usr/lib/{}-linux-gnu/bpf/{name}.o", env::consts::ARCH);
    built(path.into(), "apt-get install xdp-tools")
}

/// etcd, or a program of Kubernetes.
pub fn kubernetes(name: &str) -> PathBuf {
    built(work_tree().join("target/kubernetes").join(name), "scripts/install-kubernetes")
}

fn object(folder: &str, name: &str, remedy: &str) -> PathBuf {
    let path = format!("target/ebpf/{folder}/{name}.bpf.o");
    built(work_tree().join(path), remedy)
}

fn built(path: PathBuf, remedy: &str) -> PathBuf {
    assert!(path.exists(), "no {}: run `{remedy}`", path.display());
    path
}
