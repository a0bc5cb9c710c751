// A uprobe pair: a histogram of the time spent in whichever function the drop-in names.

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

// When each thread entered. LRU, since a thread that dies inside never returns.
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 4096);
	__type(key, __u32);
	__type(value, __u64);
} entered SEC(".maps");

// Calls by duration. The key is the bucket's upper bound in microseconds, a power of two.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 64);
	__type(key, __u64);
	__type(value, __u64);
} calls_under_us SEC(".maps");

static __always_inline __u64 power_of_two_above(__u64 value)
{
	for (int shift = 1; shift < 64; shift *= 2)
		value |= value >> shift;
	return value + 1;
}

SEC("uprobe")
int enter(void *ctx)
{
	__u32 thread = bpf_get_current_pid_tgid();
	__u64 now = bpf_ktime_get_ns();

	bpf_map_update_elem(&entered, &thread, &now, BPF_ANY);
	return 0;
}

SEC("uretprobe")
int leave(void *ctx)
{
	__u32 thread = bpf_get_current_pid_tgid();
	__u64 *start = bpf_map_lookup_elem(&entered, &thread);
	__u64 zero = 0, bucket, *calls;

	if (!start)
		return 0;
	bucket = power_of_two_above((bpf_ktime_get_ns() - *start) / 1000);
	bpf_map_delete_elem(&entered, &thread);

	bpf_map_update_elem(&calls_under_us, &bucket, &zero, BPF_NOEXIST);
	calls = bpf_map_lookup_elem(&calls_under_us, &bucket);
	if (calls)
		__sync_fetch_and_add(calls, 1);
	return 0;
}

char LICENSE[] SEC("license") = "GPL";
