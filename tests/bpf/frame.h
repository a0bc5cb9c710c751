/* The frames that tests/src/frame.rs builds, and the trail that programs leave in them. */
#pragma once

#include <linux/bpf.h>
#include <linux/pkt_cls.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define PORT_OFFSET 36
#define TRAIL_OFFSET 50
#define TRAIL_MASK 127
#define OPEN_PORT 7
#define BLOCKED_PORT 9

static __always_inline __u16 xdp_port(struct xdp_md *ctx)
{
	__be16 port = 0;

	bpf_xdp_load_bytes(ctx, PORT_OFFSET, &port, sizeof(port));
	return bpf_ntohs(port);
}

static __always_inline __u16 tc_port(struct __sk_buff *skb)
{
	__be16 port = 0;

	bpf_skb_load_bytes(skb, PORT_OFFSET, &port, sizeof(port));
	return bpf_ntohs(port);
}

/* The trail is a count, then one byte from each program that ran. */
static __always_inline void xdp_stamp(struct xdp_md *ctx, __u8 byte)
{
	__u8 count = 0;

	bpf_xdp_load_bytes(ctx, TRAIL_OFFSET, &count, 1);
	count = (count + 1) & TRAIL_MASK;
	bpf_xdp_store_bytes(ctx, TRAIL_OFFSET + count, &byte, 1);
	bpf_xdp_store_bytes(ctx, TRAIL_OFFSET, &count, 1);
}

static __always_inline void tc_stamp(struct __sk_buff *skb, __u8 byte)
{
	__u8 count = 0;

	bpf_skb_load_bytes(skb, TRAIL_OFFSET, &count, 1);
	count = (count + 1) & TRAIL_MASK;
	bpf_skb_store_bytes(skb, TRAIL_OFFSET + count, &byte, 1, 0);
	bpf_skb_store_bytes(skb, TRAIL_OFFSET, &count, 1, 0);
}

char LICENSE[] SEC("license") = "GPL";
