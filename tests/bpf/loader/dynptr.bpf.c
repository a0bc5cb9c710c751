// Members that call a kfunc and can be inlined, or use a recent instruction.

#include "member.h"

extern int bpf_dynptr_from_xdp(struct xdp_md *, __u64, struct bpf_dynptr *) __ksym;
extern int bpf_dynptr_from_skb(struct __sk_buff *, __u64, struct bpf_dynptr *) __ksym;

MEMBER(dynptr)
{
	struct bpf_dynptr bytes;
	__u8 byte = 0;

	if (tc)
		bpf_dynptr_from_skb(ctx, 0, &bytes);
	else
		bpf_dynptr_from_xdp(ctx, 0, &bytes);
	bpf_dynptr_read(&byte, 1, &bytes, PAYLOAD + 14, 0);
	return judge(tc, byte);
}

MEMBER(may_goto)
{
	__u64 turns = byte_at(ctx, tc, PAYLOAD + 15), sum = 0;

	asm volatile("1: .byte 0xe5, 0\n.short 4\n.long 0\n"
		     "if %0 == 0 goto +3\n%1 += %0\n%0 += -1\ngoto 1b"
		     : "+r"(turns), "+r"(sum));
	return judge(tc, sum);
}
