/* The entry stamps TAG and tail-calls a program that stamps TAG + 1 and drops the blocked port.
 * A tail call that fails stamps 0 and lets the frame through. */
#include "frame.h"

#ifndef TAG
#define TAG 40
#endif

SEC("xdp")
int callee(struct xdp_md *ctx)
{
	xdp_stamp(ctx, TAG + 1);
	return xdp_port(ctx) == BLOCKED_PORT ? XDP_DROP : XDP_PASS;
}

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__array(values, int(struct xdp_md *));
} jumps SEC(".maps") = {
	.values = { callee },
};

SEC("xdp")
int entry(struct xdp_md *ctx)
{
	xdp_stamp(ctx, TAG);
	bpf_tail_call(ctx, &jumps, 0);
	xdp_stamp(ctx, 0);
	return XDP_PASS;
}
