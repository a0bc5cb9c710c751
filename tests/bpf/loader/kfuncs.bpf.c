// Members that need more than the oldest supported kernel has.

#include "member.h"

#include <bpf/bpf_core_read.h>

extern void *bpf_obj_new_impl(__u64 type, void *meta) __ksym;
extern void bpf_obj_drop_impl(void *object, void *meta) __ksym;
extern void bpf_throw(__u64 verdict) __ksym;

struct scratch {
	volatile __u64 words[5];
};

MEMBER(allocate)
{
	struct scratch *scratch = bpf_obj_new_impl(bpf_core_type_id_local(struct scratch), 0);
	__u64 result;

	if (!scratch)
		return DROP;
	// Written first, as the kernel reuses this memory without clearing it.
	scratch->words[4] = byte_at(ctx, tc, PAYLOAD + 11);
	result = scratch->words[4];
	bpf_obj_drop_impl(scratch, 0);
	return judge(tc, result);
}

// Passes half of the packets by an exception, which must not skip the rest of the chain.
MEMBER(exception)
{
	if (byte_at(ctx, tc, PAYLOAD + 12) % 2)
		bpf_throw(PASS);
	return judge(tc, byte_at(ctx, tc, PAYLOAD + 13));
}
