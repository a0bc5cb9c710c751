// The work that chain members do. Each kind is a map type and a function, so that the separate
// objects and the call chains are built from the same code.
#pragma once

#include <linux/bpf.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/udp.h>

#include "ethernet.h"

struct counter_map {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
};

static __always_inline int counter(void *ctx, void *map)
{
	__u32 only = 0;
	__u64 *packets = bpf_map_lookup_elem(map, &only);

	if (packets)
		++*packets;
	return XDP_PASS;
}

// In the filters' maps, a value other than 0 is a rule, and counts its hits.
static __always_inline int drop_if_listed(void *map, const void *key)
{
	__u64 *hits = bpf_map_lookup_elem(map, key);

	if (!hits || !*hits)
		return XDP_PASS;
	__sync_fetch_and_add(hits, 1);
	return XDP_DROP;
}

static __always_inline struct iphdr *ipv4_header(struct xdp_md *ctx)
{
	void *end = (void *)(long)ctx->data_end;
	__be16 protocol;
	struct iphdr *ip = ethernet_payload((void *)(long)ctx->data, end, &protocol);

	if (!ip || protocol != bpf_htons(ETH_P_IP) || (void *)(ip + 1) > end)
		return NULL;
	return ip;
}

struct by_source_map {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1024);
	__type(key, __be32);
	__type(value, __u64);
};

static __always_inline int by_source(struct xdp_md *ctx, void *map)
{
	struct iphdr *ip = ipv4_header(ctx);
	__be32 source;

	if (!ip)
		return XDP_PASS;
	source = ip->saddr;
	return drop_if_listed(map, &source);
}

struct by_port_map {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 65536);
	__type(key, __u32);
	__type(value, __u64);
};

static __always_inline int by_port(struct xdp_md *ctx, void *map)
{
	struct iphdr *ip = ipv4_header(ctx);
	struct udphdr *ports; // TCP's are in the same place
	__u32 port;

	if (!ip || (ip->protocol != IPPROTO_UDP && ip->protocol != IPPROTO_TCP))
		return XDP_PASS;
	ports = (void *)ip + ip->ihl * 4;
	if ((void *)(ports + 1) > (void *)(long)ctx->data_end)
		return XDP_PASS;
	port = bpf_ntohs(ports->dest);
	return drop_if_listed(map, &port);
}

struct prefix {
	__u32 prefixlen;
	__be32 address;
};

struct by_prefix_map {
	__uint(type, BPF_MAP_TYPE_LPM_TRIE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1024);
	__type(key, struct prefix);
	__type(value, __u64);
};

static __always_inline int by_prefix(struct xdp_md *ctx, void *map)
{
	struct iphdr *ip = ipv4_header(ctx);
	struct prefix source = { .prefixlen = 32 };

	if (!ip)
		return XDP_PASS;
	source.address = ip->saddr;
	return drop_if_listed(map, &source);
}

// A whole object with one member: the program `member` and its map `state`.
#define ALONE(kind)                              \
	struct kind##_map state SEC(".maps");    \
	SEC("xdp") int member(struct xdp_md *ctx) \
	{                                        \
		return kind(ctx, &state);        \
	}

char LICENSE[] SEC("license") = "GPL";
