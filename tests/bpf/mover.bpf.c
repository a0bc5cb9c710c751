/* Programs that resize or redirect frames to the open port. */
#include "frame.h"

const volatile __u32 exit_ifindex;

SEC("xdp")
int trim(struct xdp_md *ctx)
{
	/* Moving the head there and back invalidates every packet pointer. */
	if (bpf_xdp_adjust_head(ctx, -16) || bpf_xdp_adjust_head(ctx, 16))
		return XDP_ABORTED;
	if (xdp_port(ctx) == OPEN_PORT && bpf_xdp_adjust_tail(ctx, -8))
		return XDP_ABORTED;
	xdp_stamp(ctx, 60);
	return XDP_PASS;
}

SEC("xdp")
int divert_xdp(struct xdp_md *ctx)
{
	xdp_stamp(ctx, 61);
	return xdp_port(ctx) == OPEN_PORT ? bpf_redirect(exit_ifindex, 0) : XDP_PASS;
}

SEC("classifier")
int divert_tc(struct __sk_buff *skb)
{
	tc_stamp(skb, 61);
	return tc_port(skb) == OPEN_PORT ? bpf_redirect(exit_ifindex, 0) : TC_ACT_OK;
}
