//! Loads eBPF objects, and chains of their programs, into the kernel and pins them.
//!
//! [`load`] reads an object with aya-obj or with libbpf. Beside each XDP or TC program it leaves a
//! blueprint, from which [`load_chain`] links programs without their objects. Nothing is attached
//! here, and no descriptor outlives a call: all results are pins.

mod alone;
mod aya;
mod blueprint;
mod btf;
mod cgroup_test;
mod chain;
mod elf;
mod error;
mod libbpf;
mod load;
pub mod note;
mod pins;
mod program;
mod request;
mod verifier;

pub use blueprint::proceeds_alone_on;
pub use cgroup_test::cgroup_cookie;
pub use chain::load_chain;
pub use error::{Cause, Error, Subject};
pub use load::load;
pub use request::{ChainLoad, ChainMember, Hook, Load, LoadedChain, MapLoad, Patch, ProgramLoad};
