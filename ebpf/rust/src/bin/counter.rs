//! Counts packets at XDP and at TC, and lets everything through.
#![no_std]
#![no_main]

use aya_ebpf::bindings::{TC_ACT_OK, xdp_action};
use aya_ebpf::macros::{classifier, map, xdp};
use aya_ebpf::maps::PerCpuArray;
use aya_ebpf::programs::{TcContext, XdpContext};
use bpfapp_examples::{add, setting};

const XDP_KEY: u32 = 0;
const TC_KEY: u32 = 1;

/// What each packet adds.
#[unsafe(no_mangle)]
static STEP: u64 = 1;

#[map]
static PACKETS: PerCpuArray<u64> = PerCpuArray::with_max_entries(2, 0);

#[xdp]
pub fn count_xdp(_: XdpContext) -> u32 {
    add(&PACKETS, XDP_KEY, setting(&STEP));
    xdp_action::XDP_PASS
}

#[classifier]
pub fn count_tc(_: TcContext) -> i32 {
    add(&PACKETS, TC_KEY, setting(&STEP));
    TC_ACT_OK
}

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 4] = *b"GPL\0";
