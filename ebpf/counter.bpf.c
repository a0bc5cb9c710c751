// Counts packets and bytes at XDP and at TC, and lets everything through.

#include <linux/bpf.h>
#include <linux/pkt_cls.h>

#include <bpf/bpf_helpers.h>

struct traffic {
	__u64 packets;
	__u64 bytes;
};

struct traffic_map {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct traffic);
};

struct traffic_map xdp_traffic SEC(".maps");
struct traffic_map tc_traffic SEC(".maps");

static __always_inline void count(struct traffic_map *map, __u32 bytes)
{
	__u32 only = 0;
	struct traffic *traffic = bpf_map_lookup_elem(map, &only);

	if (traffic) {
		traffic->packets++;
		traffic->bytes += bytes;
	}
}

SEC("xdp")
int count_xdp(struct xdp_md *ctx)
{
	count(&xdp_traffic, ctx->data_end - ctx->data);
	return XDP_PASS;
}

SEC("tc")
int count_tc(struct __sk_buff *skb)
{
	count(&tc_traffic, skb->len);
	return TC_ACT_OK;
}

char LICENSE[] SEC("license") = "GPL";
