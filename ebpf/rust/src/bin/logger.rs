//! Logs each packet's length with aya-log, and lets it through.
#![no_std]
#![no_main]

use aya_ebpf::{bindings::xdp_action, macros::xdp, programs::XdpContext};
use bpfapp_examples as _;

#[xdp]
pub fn log_packet(context: XdpContext) -> u32 {
    let length = context.data_end() - context.data();
    aya_log_ebpf::info!(&context, "a packet of {} bytes", length);
    xdp_action::XDP_PASS
}

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 4] = *b"GPL\0";
