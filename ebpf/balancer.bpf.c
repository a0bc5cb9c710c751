// A layer-4 load balancer for TCP and UDP over IPv4.
//
// `to_backend`, at TC ingress, gives each new flow the next of its service's backends and rewrites
// the destination; the kernel routes it from there. `to_client`, at TC egress of the same interface,
// rewrites the replies, so those must come back through this machine. Fragments are not balanced.

#include <stdbool.h>
#include <stddef.h>

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/pkt_cls.h>
#include <linux/tcp.h>
#include <linux/udp.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define MAX_SERVICES 1024
#define MAX_BACKENDS 16
#define MAX_FLOWS 65536
#define FRAGMENT_BITS 0x3fff

// An entry writes it as { address = "192.0.2.1", port = 80 }.
struct endpoint {
	__be32 address;
	__be16 port;
	__u16 unused;
};

// The first that is zero ends the list.
struct backends {
	struct endpoint list[MAX_BACKENDS];
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_SERVICES);
	__type(key, struct endpoint);
	__type(value, struct backends);
} services SEC(".maps");

struct flow {
	struct endpoint source;
	struct endpoint destination;
	__u32 protocol;
};

struct flow_map {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, MAX_FLOWS);
	__type(key, struct flow);
	__type(value, struct endpoint);
};

// From a client to a service: its backend. From a backend to a client: the service.
struct flow_map requests SEC(".maps");
struct flow_map replies SEC(".maps");

// How many flows each service has been given, which says whose turn it is.
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, MAX_SERVICES);
	__type(key, struct endpoint);
	__type(value, __u64);
} turns SEC(".maps");

// Returns the offset of the TCP or UDP header, or 0 for any other packet.
static __always_inline __u32 read_flow(struct __sk_buff *skb, struct flow *flow)
{
	struct iphdr ip;
	__be16 ports[2];
	__u32 offset;

	if (skb->protocol != bpf_htons(ETH_P_IP) || bpf_skb_load_bytes(skb, ETH_HLEN, &ip, sizeof(ip)))
		return 0;
	if (ip.ihl < 5 || ip.frag_off & bpf_htons(FRAGMENT_BITS))
		return 0;
	if (ip.protocol != IPPROTO_TCP && ip.protocol != IPPROTO_UDP)
		return 0;
	offset = ETH_HLEN + 4 * ip.ihl;
	if (bpf_skb_load_bytes(skb, offset, ports, sizeof(ports)))
		return 0;
	*flow = (struct flow){ { ip.saddr, ports[0], 0 }, { ip.daddr, ports[1], 0 }, ip.protocol };
	return offset;
}

static __always_inline int rewrite(struct __sk_buff *skb, __u32 transport, const struct flow *flow,
				   bool is_source, struct endpoint to)
{
	struct endpoint from = is_source ? flow->source : flow->destination;
	bool is_udp = flow->protocol == IPPROTO_UDP;
	__u32 sum = transport + (is_udp ? offsetof(struct udphdr, check) : offsetof(struct tcphdr, check));
	__u32 address = ETH_HLEN + (is_source ? offsetof(struct iphdr, saddr) : offsetof(struct iphdr, daddr));
	// A UDP sum of 0 means that there is none.
	__u64 flags = is_udp ? BPF_F_MARK_MANGLED_0 : 0;

	if (bpf_l4_csum_replace(skb, sum, from.address, to.address, flags | BPF_F_PSEUDO_HDR | 4) ||
	    bpf_l4_csum_replace(skb, sum, from.port, to.port, flags | 2) ||
	    bpf_l3_csum_replace(skb, ETH_HLEN + offsetof(struct iphdr, check), from.address, to.address, 4) ||
	    bpf_skb_store_bytes(skb, address, &to.address, 4, 0) ||
	    bpf_skb_store_bytes(skb, transport + (is_source ? 0 : 2), &to.port, 2, 0))
		return TC_ACT_SHOT;
	return TC_ACT_UNSPEC;
}

static __always_inline __u64 next_turn(const struct endpoint *service)
{
	__u64 first = 0, *count;

	bpf_map_update_elem(&turns, service, &first, BPF_NOEXIST);
	count = bpf_map_lookup_elem(&turns, service);
	return count ? (*count)++ : 0;
}

SEC("tc")
int to_backend(struct __sk_buff *skb)
{
	struct flow flow, reply;
	struct endpoint backend, *known;
	struct backends *backends;
	__u32 transport = read_flow(skb, &flow), count;

	if (!transport || !(backends = bpf_map_lookup_elem(&services, &flow.destination)))
		return TC_ACT_UNSPEC;
	// A flow keeps its backend for as long as that is listed.
	known = bpf_map_lookup_elem(&requests, &flow);
	for (count = 0; count < MAX_BACKENDS && backends->list[count].address; count++) {
		backend = backends->list[count];
		if (known && known->address == backend.address && known->port == backend.port)
			goto chosen;
	}
	if (!count)
		return TC_ACT_SHOT;
	backend = backends->list[next_turn(&flow.destination) % count & (MAX_BACKENDS - 1)];
	bpf_map_update_elem(&requests, &flow, &backend, BPF_ANY);
chosen:
	reply = (struct flow){ backend, flow.source, flow.protocol };
	known = bpf_map_lookup_elem(&replies, &reply);
	if (!known || known->address != flow.destination.address || known->port != flow.destination.port)
		bpf_map_update_elem(&replies, &reply, &flow.destination, BPF_ANY);
	return rewrite(skb, transport, &flow, false, backend);
}

SEC("tc")
int to_client(struct __sk_buff *skb)
{
	struct flow flow;
	struct endpoint *service;
	__u32 transport = read_flow(skb, &flow);

	if (!transport || !(service = bpf_map_lookup_elem(&replies, &flow)))
		return TC_ACT_UNSPEC;
	return rewrite(skb, transport, &flow, true, *service);
}

char LICENSE[] SEC("license") = "GPL";
