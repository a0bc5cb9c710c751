// Types to compare with those of layout_old.bpf.c.
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

typedef struct totals { unsigned long long packets; volatile unsigned int bytes; } totals_t;
enum colour { RED, GREEN, BLUE };
enum size { SMALL, MEDIUM, LARGE };

totals_t renamed;
struct { __u64 packets, bytes; } widened;
enum colour extended;
enum size renumbered;
struct { __s32 sign; __be16 order; __u8 bits : 3; __u8 new_name; } changed;
struct { struct { __u16 b, a; } pairs[2]; } swapped;
__u8 lengthened[8];

__u32 kept SEC(".data") = 1, added SEC(".data") = 1, moved SEC(".data") = 1;

SEC("xdp")
int pass(struct xdp_md *ctx)
{
	return XDP_PASS;
}
