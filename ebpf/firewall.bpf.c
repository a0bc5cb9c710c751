// An XDP firewall: drops IPv4 and IPv6 packets by source prefix, and counts its verdicts.
//
// Prefixes come from two places. The globals suit a short list that changes with the drop-in.
// The tries suit a long one that another program keeps, through their pins.

#include <stdbool.h>

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in6.h>
#include <linux/ip.h>
#include <linux/ipv6.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "ethernet.h"

#ifndef MAX_LISTED
#define MAX_LISTED 16
#endif
#define MAX_BLOCKED 65536

// A drop-in writes these as "192.0.2.0/24" and "2001:db8::/32".
struct prefix4 {
	__u32 prefixlen;
	__be32 address;
};

struct prefix6 {
	__u32 prefixlen;
	struct in6_addr address;
};

// Unused slots are zero, so a length of 0 is skipped and does not mean "every address".
// To drop a whole family, list its two halves: "0.0.0.0/1" and "128.0.0.0/1".
const volatile struct prefix4 drop_ipv4[MAX_LISTED] = {};
const volatile struct prefix6 drop_ipv6[MAX_LISTED] = {};

// A source is dropped if its longest match is not 0, so a 0 cuts a hole in a wider entry.
struct {
	__uint(type, BPF_MAP_TYPE_LPM_TRIE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_BLOCKED);
	__type(key, struct prefix4);
	__type(value, __u32);
} blocked SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LPM_TRIE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_BLOCKED);
	__type(key, struct prefix6);
	__type(value, __u32);
} blocked6 SEC(".maps");

struct verdicts {
	__u64 passed;
	__u64 dropped;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct verdicts);
} packets SEC(".maps");

// Compares the first `bits` bits of two words: all of them from 32 up, none from 0 down.
static __always_inline bool same_leading_bits(__be32 a, __be32 b, int bits)
{
	if (bits <= 0)
		return true;
	if (bits >= 32)
		return a == b;
	return bpf_ntohl(a ^ b) >> (32 - bits) == 0;
}

static __always_inline bool in_prefix6(const struct in6_addr *address,
				       const volatile struct prefix6 *prefix)
{
#pragma unroll
	for (int word = 0; word < 4; word++) {
		if (!same_leading_bits(address->in6_u.u6_addr32[word],
				       prefix->address.in6_u.u6_addr32[word],
				       (int)prefix->prefixlen - 32 * word))
			return false;
	}
	return true;
}

static __always_inline bool trie_blocks(void *trie, const void *key)
{
	const __u32 *block = bpf_map_lookup_elem(trie, key);

	return block && *block;
}

// The loops are unrolled so that the verifier, which knows the globals, removes unused slots.
static __always_inline bool blocks_ipv4(__be32 source)
{
	struct prefix4 key = { .prefixlen = 32, .address = source };

#pragma unroll
	for (int i = 0; i < MAX_LISTED; i++) {
		int bits = drop_ipv4[i].prefixlen;

		if (bits && same_leading_bits(source, drop_ipv4[i].address, bits))
			return true;
	}
	return trie_blocks(&blocked, &key);
}

static __always_inline bool blocks_ipv6(const struct in6_addr *source)
{
	struct prefix6 key = { .prefixlen = 128, .address = *source };

#pragma unroll
	for (int i = 0; i < MAX_LISTED; i++) {
		if (drop_ipv6[i].prefixlen && in_prefix6(&key.address, &drop_ipv6[i]))
			return true;
	}
	return trie_blocks(&blocked6, &key);
}

// A packet whose source cannot be read is dropped: cutting or burying a header gains nothing.
static __always_inline bool should_drop(void *data, void *end)
{
	__be16 protocol;
	void *payload = ethernet_payload(data, end, &protocol);

	if (!payload)
		return true;
	if (protocol == bpf_htons(ETH_P_IP)) {
		struct iphdr *ip = payload;

		return (void *)(ip + 1) > end || blocks_ipv4(ip->saddr);
	}
	if (protocol == bpf_htons(ETH_P_IPV6)) {
		struct ipv6hdr *ip = payload;

		return (void *)(ip + 1) > end || blocks_ipv6(&ip->saddr);
	}
	return false;
}

SEC("xdp")
int firewall(struct xdp_md *ctx)
{
	bool drop = should_drop((void *)(long)ctx->data, (void *)(long)ctx->data_end);
	__u32 only = 0;
	struct verdicts *count = bpf_map_lookup_elem(&packets, &only);

	if (count && drop)
		count->dropped++;
	else if (count)
		count->passed++;
	return drop ? XDP_DROP : XDP_PASS;
}

char LICENSE[] SEC("license") = "GPL";
