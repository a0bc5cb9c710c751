//! Filters in a clsact qdisc, for kernels without TCX.

use std::{io, os::fd::AsFd};

use libbpf_sys::{BPF_TC_EGRESS, BPF_TC_F_REPLACE, BPF_TC_INGRESS, bpf_tc_hook, bpf_tc_opts};

use crate::{check, raw};

#[derive(Clone, Copy, Default)]
pub struct FilterAddress {
    pub ifindex: u32,
    pub egress: bool,
    pub priority: u32,
    pub handle: u32,
}

impl FilterAddress {
    fn for_libbpf(self) -> (bpf_tc_hook, bpf_tc_opts) {
        let Self { ifindex, egress, priority, handle } = self;
        let hook = bpf_tc_hook {
            sz: size_of::<bpf_tc_hook>() as _,
            ifindex: ifindex as _,
            attach_point: if egress { BPF_TC_EGRESS } else { BPF_TC_INGRESS },
            ..Default::default()
        };
        (
            hook,
            bpf_tc_opts {
                sz: size_of::<bpf_tc_opts>() as _,
                priority,
                handle,
                ..Default::default()
            },
        )
    }
}

pub fn add_clsact(ifindex: u32) -> io::Result<()> {
    let (mut hook, _) = FilterAddress { ifindex, ..Default::default() }.for_libbpf();
    // SAFETY: the hook states its size.
    check(unsafe { libbpf_sys::bpf_tc_hook_create(&mut hook) }).map(drop)
}

/// Adds a filter, or replaces the program of the one at `address` in one step.
pub fn put_filter(address: FilterAddress, program: &impl AsFd) -> io::Result<()> {
    let (hook, mut filter) = address.for_libbpf();
    (filter.prog_fd, filter.flags) = (raw(program), BPF_TC_F_REPLACE);
    // SAFETY: both structures state their sizes.
    check(unsafe { libbpf_sys::bpf_tc_attach(&hook, &mut filter) }).map(drop)
}

pub fn remove_filter(address: FilterAddress) -> io::Result<()> {
    let (hook, filter) = address.for_libbpf();
    // SAFETY: both structures state their sizes.
    check(unsafe { libbpf_sys::bpf_tc_detach(&hook, &filter) }).map(drop)
}
