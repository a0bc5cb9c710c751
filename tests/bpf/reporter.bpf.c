/* Reports each frame in a ring buffer and a perf buffer, and counts it by port. */
#include "frame.h"

struct event {
	__u32 port;
	char note[20];
};

struct place {
	__u32 port;
	__u32 slot;
};

const volatile struct event blank = { .note = "a\n_PID=1" };

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 100000); /* The loader rounds this up. */
} ring SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, 4);
	__uint(value_size, 4);
} perf SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_HASH);
	__uint(max_entries, 16);
	__type(key, struct place);
	__type(value, __u64);
} frames SEC(".maps");

SEC("xdp")
int report(struct xdp_md *ctx)
{
	struct event event = blank;
	struct place place = { .port = xdp_port(ctx), .slot = 2 };
	__u64 zero = 0, *count;

	event.port = place.port;
	bpf_map_update_elem(&frames, &place, &zero, BPF_NOEXIST);
	count = bpf_map_lookup_elem(&frames, &place);
	if (count)
		++*count;
	bpf_ringbuf_output(&ring, &event, sizeof(event), 0);
	bpf_perf_event_output(ctx, &perf, BPF_F_CURRENT_CPU, &event, sizeof(event));
	return XDP_PASS;
}
