/* A tracer that counts only by way of the slots that the object fills. */
#include "events.h"

struct inner {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
	__uint(map_flags, BPF_F_NO_PREALLOC);
} inner SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 1);
	__type(key, __u32);
	__array(values, struct inner);
} outer SEC(".maps") = { .values = { &inner } };

SEC("tracepoint")
int callee(void *ctx)
{
	__u32 zero = 0;
	void *map = bpf_map_lookup_elem(&outer, &zero);
	__u64 *value = map ? bpf_map_lookup_elem(map, &zero) : 0;

	return map ? record(value ? *value : 0) : 0;
}

/* The verifier refuses this one. */
SEC("tracepoint")
int unreached(void *ctx)
{
	return *(volatile int *)(long)bpf_get_prandom_u32();
}

#define JUMPS(name, program)                            \
	struct {                                        \
		__uint(type, BPF_MAP_TYPE_PROG_ARRAY);  \
		__uint(max_entries, 1);                 \
		__type(key, __u32);                     \
		__array(values, int(void *));           \
	} name SEC(".maps") = { .values = { program } }

JUMPS(used, callee);
JUMPS(unused, unreached);

SEC("tracepoint/syscalls/sys_enter_getpgid")
int entry(void *ctx)
{
	bpf_tail_call(ctx, &used, 0);
	return 0;
}

SEC("?tracepoint/syscalls/sys_enter_getpgid")
int not_by_default(void *ctx)
{
	bpf_tail_call(ctx, &unused, 0);
	return 0;
}
