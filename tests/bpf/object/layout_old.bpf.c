// Types to compare with those of layout_new.bpf.c.
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

struct counts { __u64 packets; __u32 bytes; };
enum colour { RED, GREEN };
enum size { SMALL, LARGE };

struct counts renamed, widened;
enum colour extended;
enum size renumbered;
struct { __u32 sign; __u16 order; __u8 bits : 2; __u8 old_name; } changed;
struct { struct { __u16 a, b; } pairs[2]; } swapped;
__u8 lengthened[4];

__u32 kept SEC(".data") = 1, moved SEC(".data") = 1;

SEC("xdp")
int pass(struct xdp_md *ctx)
{
	return XDP_PASS;
}
