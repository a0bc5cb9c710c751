/* Shows its variables in the trail of each frame to the open port: version, level, stock, seen. */
#include "frame.h"

#ifndef VERSION
#define VERSION 1
#endif

#ifdef MOVED
__u64 new_in_data = 77;
__u64 new_in_bss;
#endif
__u32 level = 5;
__u32 stock = 100;
#ifdef MOVED
__u64 also_new_in_bss;
#endif
#ifdef RETYPED
__u64 seen;
#else
__u32 seen;
#endif

SEC("xdp")
int report(struct xdp_md *ctx)
{
	if (xdp_port(ctx) != OPEN_PORT)
		return XDP_PASS;
	xdp_stamp(ctx, VERSION);
	xdp_stamp(ctx, level);
	xdp_stamp(ctx, --stock);
	xdp_stamp(ctx, ++seen);
#ifdef MOVED
	xdp_stamp(ctx, new_in_data + new_in_bss + also_new_in_bss);
#endif
	return XDP_PASS;
}
