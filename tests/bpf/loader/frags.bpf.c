// Members for packets of several buffers.

#include "member.h"

ARRAY(ports, BPF_MAP_TYPE_DEVMAP, __u32, 4);

__u32 seen;

SEC("xdp.frags")
int last_byte(struct xdp_md *ctx)
{
	__u32 last = length(ctx, false) - 1;
	__u8 byte = byte_at(ctx, false, last) * 3 + 1;

	bpf_xdp_store_bytes(ctx, last, &byte, 1);
	record(last);
	return judge(false, byte);
}

SEC("xdp.frags")
int full_stack(struct xdp_md *ctx)
{
	return fill_frame(ctx, false, 512, &seen);
}

SEC("xdp.frags")
int to_port(struct xdp_md *ctx)
{
	return bpf_redirect_map(&ports, 0, XDP_PASS);
}
