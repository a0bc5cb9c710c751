// A sound program beside one that refers to a section for which there is no map.

#include "member.h"

int stray SEC("no_map_for_this");

SEC("xdp")
int unrelocatable(struct xdp_md *ctx)
{
	return stray;
}

SEC("xdp")
int sound(struct xdp_md *ctx)
{
	return XDP_TX;
}
