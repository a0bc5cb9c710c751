// Run on live frames, this is a packet generator: it sends each out of one interface.

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} out_ifindex SEC(".maps");

SEC("xdp")
int send(struct xdp_md *ctx)
{
	__u32 only = 0;
	__u32 *ifindex = bpf_map_lookup_elem(&out_ifindex, &only);

	return ifindex ? bpf_redirect(*ifindex, 0) : XDP_ABORTED;
}

char LICENSE[] SEC("license") = "GPL";
