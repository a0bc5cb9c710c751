// Members that make tail calls. Their only visible verdict is to pass, so a verifier that
// overlooks the return from a tail call believes that they always do.

#include "member.h"

#ifndef XDP_SECTION
#define XDP_SECTION "xdp"
#endif

int dropper_xdp(void *ctx), dropper_tc(void *ctx), passer_xdp(void *ctx), passer_tc(void *ctx);

#define PROGRAMS(hook)                                    \
	struct {                                          \
		__uint(type, BPF_MAP_TYPE_PROG_ARRAY);    \
		__uint(max_entries, 4);                   \
		__uint(key_size, 4);                      \
		__array(values, int(void *));             \
	} jumps_##hook SEC(".maps") = { .values = { [0] = dropper_##hook, [1] = passer_##hook, [2] = passer_##hook } }

PROGRAMS(xdp);
PROGRAMS(tc);

MEMBER_IN(XDP_SECTION, dropper)
{
	record(2);
	return DROP;
}

MEMBER_IN(XDP_SECTION, passer)
{
	record(3);
	return PASS;
}

static __always_inline int jump(void *ctx, bool tc)
{
	bpf_tail_call(ctx, tc ? (void *)&jumps_tc : &jumps_xdp, byte_at(ctx, tc, PAYLOAD + 9) % 8);
	record(4);
	return PASS;
}

MEMBER_IN(XDP_SECTION, tail_call)
{
	return jump(ctx, tc);
}

// The compiler would otherwise assume that the result is to pass.
static __noinline int jump_xdp(void *ctx) { return opaque(jump(ctx, false)); }
static __noinline int jump_tc(void *ctx) { return opaque(jump(ctx, true)); }

MEMBER_IN(XDP_SECTION, nested_tail_call)
{
	return tc ? jump_tc(ctx) : jump_xdp(ctx);
}

MEMBER_IN(XDP_SECTION, deep_tail_call)
{
	volatile __u64 frame[61];

	for (int i = 0; i < 61; i++)
		frame[i] = i;
	record(frame[0] + frame[60]);
	return jump(ctx, tc);
}

// The kernel ties a program array to the attach type of its first user.
SEC("tcx/ingress")
int ingress_tail_call_tc(struct __sk_buff *skb)
{
	return jump(skb, true);
}
