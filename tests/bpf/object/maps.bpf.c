// Every way to define a map, and slots that the object fills.
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_HASH);
	__type(key, __be32);
	__type(value, __u64[2]);
	__uint(max_entries, 0x80000000);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
} typed SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_BLOOM_FILTER);
	__uint(value_size, 12);
	__uint(max_entries, 10);
	__uint(map_extra, 3);
} sized SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARENA);
	__uint(max_entries, 1);
	enum { ARENA_START = 1ULL << 44 } map_extra;
} arena SEC(".maps");

struct inner {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, __u16);
	__uint(max_entries, 5);
} first SEC(".maps"), second SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__type(key, __u32);
	__uint(max_entries, 4);
	__array(values, struct inner);
} outer SEC(".maps") = { .values = { [0] = &second, [3] = &first } };

SEC("xdp.frags")
int stage(struct xdp_md *ctx)
{
	return XDP_DROP;
}

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__type(key, __u32);
	__uint(max_entries, 4);
	__array(values, int(void *));
} stages SEC(".maps") = { .values = { [2] = (void *)stage } };

SEC("xdp.frags")
int start(struct xdp_md *ctx)
{
	bpf_tail_call(ctx, &stages, 2);
	return XDP_PASS;
}
