// Members that change the packet, or what goes along with it.

#include "member.h"

ARRAY(ports, BPF_MAP_TYPE_DEVMAP, __u32, 4);

MEMBER(rewrite)
{
	__u8 *bytes = packet(ctx, tc);

	if (!bytes)
		return DROP;
	bytes[PAYLOAD] = bytes[PAYLOAD] * 5 + bytes[PAYLOAD + 1];
	bytes[PAYLOAD + 7] += 3;
	return judge(tc, bytes[PAYLOAD]);
}

MEMBER(move_head)
{
	static const __u8 tag[4] = { 2, 0xe1, 0xe2, 0xe3 };
	__u32 before = length(ctx, tc);
	__u8 *bytes;

	if (before < 100 && tc)
		bpf_skb_change_head(ctx, sizeof(tag), 0);
	else if (!tc)
		bpf_xdp_adjust_head(ctx, before < 100 ? -(int)sizeof(tag) : 6);
	bytes = packet(ctx, tc);
	if (!bytes)
		return DROP;
	__builtin_memcpy(bytes, tag, sizeof(tag));
	// A test run checks that a packet has the header that its type announces.
	bytes[12] = 0x88;
	return judge(tc, length(ctx, tc) + bytes[PAYLOAD]);
}

MEMBER(move_tail)
{
	__u32 before = length(ctx, tc);
	int change = before < 90 ? 7 : -5;

	if (tc)
		bpf_skb_change_tail(ctx, before + change, 0);
	else
		bpf_xdp_adjust_tail(ctx, change);
	record(byte_at(ctx, tc, length(ctx, tc) - 1));
	return PASS;
}

MEMBER(redirect)
{
	switch (byte_at(ctx, tc, PAYLOAD + 2) % 8) {
	case 0:
		return bpf_redirect(1, 0);
	case 1:
		return tc ? TC_ACT_STOLEN : bpf_redirect_map(&ports, 0, XDP_TX);
	case 2:
		// Sets up a redirect, and then does not ask for it.
		bpf_redirect(1, 0);
	}
	return PASS;
}

// Any verdict, known to the kernel or not, under 32 bits of rubbish.
static __always_inline long odd_verdict(void *ctx, bool tc)
{
	long byte = byte_at(ctx, tc, PAYLOAD + 3);

	return byte << 40 | (__u32)(byte < 64 ? byte % 12 - 2 : PASS);
}

SEC("xdp") long odd_verdict_xdp(void *ctx) { return odd_verdict(ctx, false); }
SEC("classifier") long odd_verdict_tc(void *ctx) { return odd_verdict(ctx, true); }

SEC("classifier")
int marks_tc(struct __sk_buff *skb)
{
	record(skb->mark + skb->cb[0] + skb->cb[4] + skb->priority);
	skb->mark += byte_at(skb, true, PAYLOAD);
	skb->cb[0] += 3;
	skb->cb[4] ^= skb->mark;
	skb->priority++;
	return TC_ACT_PIPE;
}

unsigned long long load_byte(void *skb, unsigned long long offset) asm("llvm.bpf.load.byte");

// Returns 0 from the load when the packet is short. The verifier may see only the drop.
SEC("classifier")
int legacy_load_tc(struct __sk_buff *skb)
{
	record(load_byte(skb, 70));
	return TC_ACT_SHOT;
}

SEC("classifier")
int indirect_load_tc(struct __sk_buff *skb)
{
	record(load_byte(skb, load_byte(skb, PAYLOAD)));
	return TC_ACT_PIPE;
}

MEMBER(pass)
{
	return PASS;
}

MEMBER(drop)
{
	record(1);
	return DROP;
}

SEC("xdp/devmap")
int on_devmap(struct xdp_md *ctx)
{
	return XDP_PASS;
}
