/* What another tool attaches. */
#include "frame.h"

#define TAG 200

SEC("xdp")
int foreign_xdp(struct xdp_md *ctx)
{
	xdp_stamp(ctx, TAG);
	return XDP_PASS;
}

SEC("tc")
int foreign_tc(struct __sk_buff *skb)
{
	tc_stamp(skb, TAG);
	return TC_ACT_OK;
}
