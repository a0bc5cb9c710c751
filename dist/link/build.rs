//! How `bpfappd` and `bpfappctl` are linked, so that they start quickly and keep little resident.

fn main() {
    // Loading the unwinder as a shared library, which then probes the processor, takes 0.3 ms.
    println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");

    let script = "../dist/link/seldom-run.ld";
    println!("cargo::rerun-if-changed={script}");
    if std::env::var("PROFILE").is_ok_and(|profile| profile == "release") {
        println!("cargo::rustc-link-arg-bins=-T{}/{script}", env!("CARGO_MANIFEST_DIR"));
    }
}
