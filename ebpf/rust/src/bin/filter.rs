//! Drops untagged IPv4 UDP packets to one port, and counts them.
#![no_std]
#![no_main]

use aya_ebpf::bindings::xdp_action;
use aya_ebpf::macros::{map, xdp};
use aya_ebpf::maps::PerCpuArray;
use aya_ebpf::programs::XdpContext;
use bpfapp_examples::{add, setting};

const ETHERTYPE_IPV4: u16 = 0x0800;
const PROTOCOL_UDP: u8 = 17;
const FRAGMENT_OFFSET_MASK: u16 = 0x1fff;

/// The destination port to drop, in host byte order.
#[unsafe(no_mangle)]
static PORT: u16 = 0;

#[map]
static DROPPED: PerCpuArray<u64> = PerCpuArray::with_max_entries(1, 0);

#[repr(C, packed)]
#[derive(Clone, Copy)]
struct Ethernet {
    addresses: [u8; 12],
    ethertype: u16,
}

#[repr(C, packed)]
#[derive(Clone, Copy)]
struct Ipv4 {
    version_and_words: u8,
    service: u8,
    length: u16,
    id: u16,
    fragment: u16,
    time_to_live: u8,
    protocol: u8,
}

#[repr(C, packed)]
#[derive(Clone, Copy)]
struct Udp {
    source: u16,
    destination: u16,
}

#[xdp]
pub fn filter(ctx: XdpContext) -> u32 {
    if udp_destination(&ctx) == Some(setting(&PORT)) {
        add(&DROPPED, 0, 1);
        return xdp_action::XDP_DROP;
    }
    xdp_action::XDP_PASS
}

#[inline(always)]
fn udp_destination(ctx: &XdpContext) -> Option<u16> {
    let ethernet: Ethernet = header(ctx, 0)?;
    if u16::from_be(ethernet.ethertype) != ETHERTYPE_IPV4 {
        return None;
    }
    let ip: Ipv4 = header(ctx, size_of::<Ethernet>())?;
    // Only the first fragment has the ports.
    if ip.protocol != PROTOCOL_UDP || u16::from_be(ip.fragment) & FRAGMENT_OFFSET_MASK != 0 {
        return None;
    }
    let ip_length = usize::from(ip.version_and_words & 0x0f) * 4;
    let udp: Udp = header(ctx, size_of::<Ethernet>() + ip_length)?;
    Some(u16::from_be(udp.destination))
}

/// Reads one of the headers above, if the packet is long enough.
#[inline(always)]
fn header<T: Copy>(ctx: &XdpContext, offset: usize) -> Option<T> {
    let start = ctx.data() + offset;
    if start + size_of::<T>() > ctx.data_end() {
        return None;
    }
    // SAFETY: the bytes are within the packet, and any bytes make a valid header.
    Some(unsafe { (start as *const T).read_unaligned() })
}

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 4] = *b"GPL\0";
