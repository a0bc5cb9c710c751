/* What the tracing fixtures record: in slot 0 how often they fired, in slot 1 the last value. */
#pragma once

#include <linux/bpf.h>
#include <linux/ptrace.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

/* The one thread to watch. With 0, the link alone decides. */
const volatile __u32 thread;
const volatile __u64 step = 1;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 2);
	__type(key, __u32);
	__type(value, __u64);
} events SEC(".maps");

static __always_inline int record(__u64 value)
{
	__u32 count_slot = 0, value_slot = 1;
	__u64 *count = bpf_map_lookup_elem(&events, &count_slot);

	if (!count || (thread && thread != (__u32)bpf_get_current_pid_tgid()))
		return 0;
	bpf_map_update_elem(&events, &value_slot, &value, BPF_ANY);
	__sync_fetch_and_add(count, step);
	return 0;
}

struct syscall_entry {
	__u64 common;
	__u64 number;
	__u64 arguments[6];
};

char LICENSE[] SEC("license") = "GPL";
