/* Stamps `tag` on each frame, counts frames by port, and gives one port a verdict of its own.
 * The guard_* files are variants of it. */
#include "frame.h"

#ifndef TAG
#define TAG 1
#endif
#ifndef HIT_FIELDS
#define HIT_FIELDS __u64 packets;
#endif

const volatile __u8 tag = TAG;
const volatile __u16 port = BLOCKED_PORT;
const volatile int xdp_verdict = XDP_DROP;
const volatile int tc_verdict = TC_ACT_SHOT;

struct hit {
	HIT_FIELDS
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 16);
	__type(key, __u32);
	__type(value, struct hit);
} hits SEC(".maps");

static __always_inline void count(__u32 key)
{
	struct hit *hit, none = {};

	bpf_map_update_elem(&hits, &key, &none, BPF_NOEXIST);
	hit = bpf_map_lookup_elem(&hits, &key);
	if (hit)
		__sync_fetch_and_add(&hit->packets, 1);
}

static __always_inline int guard(struct xdp_md *ctx)
{
	__u16 destination = xdp_port(ctx);

	count(destination);
	xdp_stamp(ctx, tag);
	return destination == port ? xdp_verdict : XDP_PASS;
}

SEC("xdp")
int guard_xdp(struct xdp_md *ctx)
{
#ifdef UNVERIFIABLE
	__u32 key = 0;
	struct hit *unchecked = bpf_map_lookup_elem(&hits, &key);

	unchecked->packets++;
#endif
	return guard(ctx);
}

SEC("xdp.frags")
int guard_frags(struct xdp_md *ctx)
{
	__u8 last;

	if (bpf_xdp_load_bytes(ctx, bpf_xdp_get_buff_len(ctx) - 1, &last, 1))
		return XDP_ABORTED;
	return guard(ctx);
}

SEC("classifier")
int guard_tc(struct __sk_buff *skb)
{
	__u16 destination = tc_port(skb);

	count(destination);
	tc_stamp(skb, tag);
	return destination == port ? tc_verdict : TC_ACT_OK;
}
