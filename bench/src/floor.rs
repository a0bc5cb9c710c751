//! What no manager can do without.

use std::process::Command;

use anyhow::Result;
use libbpf_sys::{BPF_TCX_INGRESS, BPF_XDP, XDP_FLAGS_DRV_MODE};

use crate::{
    kernel::{Hook, Loaded},
    process,
    sampling::milliseconds,
    sandbox::{self, Interfaces},
};

/// The milliseconds for libbpf, in this process, to load one of our objects, attach it and pin its link.
pub fn time_attach(name: &str, hook: Hook) -> Result<f64> {
    let (_interfaces, pins) = (Interfaces::at_least(1)?, sandbox::pin_directory()?);
    let (attach_type, flags) = match hook {
        Hook::Xdp => (BPF_XDP, XDP_FLAGS_DRV_MODE),
        Hook::Tcx => (BPF_TCX_INGRESS, 0),
    };
    let ifindex = sandbox::ifindex(0)?;
    let time = milliseconds(|| {
        let program = Loaded::new(name)?.program("member")?;
        let link = bpf::link_to_interface(&program, ifindex, attach_type, flags)?;
        Ok(bpf::pin(link, &pins.path().join("link"))?)
    })?;
    hook.expect_programs(1).map(|()| time)
}

/// The milliseconds to run a program that does nothing.
pub fn time_process() -> Result<f64> {
    milliseconds(|| process::run(&mut Command::new("/usr/bin/true")).map(drop))
}
