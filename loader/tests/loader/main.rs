//! The loader against the running kernel. Needs root, and the objects in `target/ebpf`.

mod chains;
mod compare;
#[path = "../../../fuse/tests/fuse/generate.rs"]
mod generate;
mod generated;
mod kernel;
mod objects;
mod refusals;
mod rig;
