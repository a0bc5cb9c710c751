//! A rig that tests `bpfappd` and `bpfappctl` from outside.
//!
//! A [`Rig`] moves the test's thread into namespaces of its own and runs a daemon there. An [`App`]
//! is a drop-in. A [`Wire`] is a veth pair whose frames collect a *trail*: each fixture program that
//! sees a frame appends its tag, so the receiver learns which programs ran, and in what order.
//!
//! The tests need root, `cargo build`, `make -C ebpf fixtures` and `scripts/build-ebpf-rust`.

mod app;
mod callee;
mod cases;
mod cgroup;
mod command;
mod daemon;
mod deaf;
pub mod files;
mod foreign;
mod frame;
mod hook;
pub mod kernel;
pub mod kubernetes;
mod lifecycle;
mod netns;
pub mod paths;
mod pins;
mod process;
pub mod registry;
mod rig;
mod sandbox;
mod status;
mod sys;
mod traffic;
mod tripwire;
mod wait;
mod wire;

pub use app::App;
pub use callee::Callee;
pub use cgroup::Cgroup;
pub use command::{Outcome, Running, ip, tc};
pub use deaf::DeafClient;
pub use foreign::{FOREIGN, Foreign};
pub use frame::{BLOCKED, Frame, OPEN};
pub use hook::Hook;
pub use netns::within;
pub use pins::{Ids, Map};
pub use process::Process;
pub use rig::Rig;
pub use status::Status;
pub use sys::sampling_event;
pub use traffic::{Seen, Traffic};
pub use tripwire::{Mishap, Tripwire};
pub use wait::{DELETION_GRACE, eventually, eventually_equal, patience, throughout};
pub use wire::Wire;
