// Maps and globals of every kind that both loaders take, beside programs that do not load.

#include "member.h"

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 8);
	__type(key, __u32);
	__type(value, __u16[3][5]);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
} a_map_with_a_long_name SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 5000);
} ring SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__type(key, __u32);
	__type(value, __u32);
} events SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 2);
	__type(key, __u32);
	__array(values, struct {
		__uint(type, BPF_MAP_TYPE_ARRAY);
		__uint(max_entries, 1);
		__type(key, __u32);
		__type(value, __u32);
	});
} outer SEC(".maps");

const volatile __u32 step = 1;
__u32 total = 100;
static volatile __u32 runs;
struct bpf_spin_lock lock SEC(".data.with_a_long_name");

SEC("xdp")
int add(struct xdp_md *ctx)
{
	struct bpf_spin_lock *held = &lock;

	// Older verifiers take two loads of one address for two locks.
	asm volatile("" : "+r"(held));
	bpf_spin_lock(held);
	total += step;
	runs++;
	bpf_spin_unlock(held);
	return total * 1000 + runs;
}

SEC("xdp")
int out_of_bounds(struct xdp_md *ctx)
{
	return ((__u8 *)(long)ctx->data)[20];
}

COSTLY_FUNCTION(churn, 1000)

SEC("xdp")
int endless(struct xdp_md *ctx)
{
	return churn(opaque(8));
}

SEC("xdp")
int future_helper(struct xdp_md *ctx)
{
	return ((long (*)(void))9999)();
}

SEC("xdp")
int foreign_helper(struct xdp_md *ctx)
{
	return bpf_skb_pull_data((void *)ctx, 0);
}
