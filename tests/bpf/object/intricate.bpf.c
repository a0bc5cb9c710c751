// Types that are small to declare and huge to walk.
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

#define BRANCH(outer, inner) union outer { union inner a, b, c, d; }
#define FOUR(p, from) BRANCH(p##1, from); BRANCH(p##2, p##1); BRANCH(p##3, p##2); BRANCH(p##4, p##3)

union leaf { __u8 value; };
FOUR(a, leaf);
FOUR(b, a4);
FOUR(c, b4);

struct nothing {};

union c4 branching;
struct { __u8 value; struct nothing many[1 << 30]; } hollow;
__u8 vast[200 << 20];

SEC("xdp")
int pass(struct xdp_md *ctx)
{
	return XDP_PASS;
}
