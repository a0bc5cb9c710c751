/* The programs and globals that bpfman-operator's samples name. The network programs stamp
 * GLOBAL_u8. */
#include "frame.h"

const volatile __u8 GLOBAL_u8 = 7;
const volatile __u32 GLOBAL_u32;

#define IDLE(section, name) \
	SEC(section)        \
	int name(void *ctx) \
	{                   \
		return 0;   \
	}

IDLE("tracepoint", tracepoint_test)
IDLE("uprobe", uprobe_test)
IDLE("uretprobe", uretprobe_test)

/* Each becomes 1 once its program has run. */
__u32 fired[4];

#define MARK(section, name, slot) \
	SEC(section)              \
	int name(void *ctx)       \
	{                         \
		fired[slot] = 1;  \
		return 0;         \
	}

MARK("kprobe", kprobe_test, 0)
MARK("kretprobe", kretprobe_test, 1)
MARK("fentry/do_unlinkat", fentry_test, 2)
MARK("fexit", fexit_test, 3)

/* The frames of a real connection are left as they are. */
SEC("xdp")
int xdp_pass_test(struct xdp_md *ctx)
{
	if (xdp_port(ctx) == OPEN_PORT)
		xdp_stamp(ctx, GLOBAL_u8);
	return XDP_PASS;
}

SEC("classifier")
int tc_pass_test(struct __sk_buff *skb)
{
	if (tc_port(skb) == OPEN_PORT)
		tc_stamp(skb, GLOBAL_u8);
	return TC_ACT_OK;
}

SEC("classifier")
int tcx_next_test(struct __sk_buff *skb)
{
	return TC_ACT_UNSPEC;
}
