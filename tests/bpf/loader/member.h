// Shared by the fixtures that run as members of chains.
#pragma once

#include <linux/bpf.h>
#include <linux/pkt_cls.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

// Defines NAME_xdp and NAME_tc from the one body that follows.
#define MEMBER_IN(xdp_section, name)                                          \
	static __always_inline int name(void *ctx, bool tc);                  \
	SEC(xdp_section) int name##_xdp(void *ctx) { return name(ctx, false); } \
	SEC("tc") int name##_tc(void *ctx) { return name(ctx, true); }          \
	static __always_inline int name(void *ctx, bool tc)
#define MEMBER(name) MEMBER_IN("xdp", name)

#define PASS (tc ? TC_ACT_OK : XDP_PASS)
#define DROP (tc ? TC_ACT_SHOT : XDP_DROP)

// Test packets have this many bytes at least. Those from PAYLOAD on are random.
#define SHORTEST 60
#define PAYLOAD 44

#define ARRAY(name, map_type, value_type, entries) \
	struct {                                   \
		__uint(type, map_type);            \
		__uint(max_entries, entries);      \
		__type(key, __u32);                \
		__type(value, value_type);         \
	} name SEC(".maps")

ARRAY(history, BPF_MAP_TYPE_ARRAY, __u64, 1);

static __always_inline void record_in(void *map, __u64 value)
{
	__u32 only = 0;
	__u64 *hash = bpf_map_lookup_elem(map, &only);

	if (hash)
		*hash = *hash * 31 + value + 1;
}

// Leaves a mark that depends on every value so far, and on their order.
static __always_inline void record(__u64 value)
{
	record_in(&history, value);
}

static __always_inline __u32 length(void *ctx, bool tc)
{
	return tc ? ((struct __sk_buff *)ctx)->len : bpf_xdp_get_buff_len(ctx);
}

static __always_inline __u8 byte_at(void *ctx, bool tc, __u32 offset)
{
	__u8 byte = 0;

	if (tc)
		bpf_skb_load_bytes(ctx, offset, &byte, 1);
	else
		bpf_xdp_load_bytes(ctx, offset, &byte, 1);
	return byte;
}

// The first SHORTEST bytes, for direct access.
static __always_inline __u8 *packet(void *ctx, bool tc)
{
	struct __sk_buff *skb = ctx;
	struct xdp_md *xdp = ctx;
	__u8 *start = (__u8 *)(long)(tc ? skb->data : xdp->data);
	__u8 *end = (__u8 *)(long)(tc ? skb->data_end : xdp->data_end);

	return start + SHORTEST <= end ? start : 0;
}

// Hides a value from the compiler, but not from the verifier.
static __always_inline int opaque(int value)
{
	asm volatile("" : "+r"(value));
	return value;
}

// Records a result, and drops on one in sixteen.
static __always_inline int judge(bool tc, __u64 result)
{
	record(result);
	return result % 16 == 0 ? DROP : PASS;
}

// Fills `size` bytes of stack and reads them back, for a function that uses no other stack.
// It is assembly because clang stops short of the kernel's 512 bytes.
static __always_inline int fill_frame(void *ctx, bool tc, const int size, __u32 *total)
{
	__u8 *bytes = packet(ctx, tc);
	__u64 value;

	if (!bytes)
		return DROP;
	value = bytes[PAYLOAD];
	asm volatile("r0 = r10\n.rept %1 / 8\nr0 += -8\n*(u64 *)(r0 + 0) = %0\n%0 += 3\n.endr\n"
		     "r1 = *(u64 *)(r10 - %1)\n%0 += r1\n"
		     ".rept %1 / 8\nr1 = *(u64 *)(r0 + 0)\nr0 += 8\n%0 *= 3\n%0 += r1\n.endr"
		     : "+r"(value) : "i"(size) : "r0", "r1");
	*total += value;
	return value / 8 % 16 == 0 ? DROP : PASS;
}

#define TIMES_4(what, n) what(n##0) what(n##1) what(n##2) what(n##3)
#define TIMES_16(what, n) TIMES_4(what, n##0) TIMES_4(what, n##1) TIMES_4(what, n##2) TIMES_4(what, n##3)
#define TIMES_32(what, n) TIMES_16(what, n##0) TIMES_16(what, n##1)

// Defines a short function that costs the verifier about a thousand times `length` instructions,
// if it is given a constant: a branch depends on that, so no two calls look alike.
#define CALL_LEAF(n) value = leaf(value);
#define CALL_BRANCH(n) value = branch(value);
#define COSTLY_FUNCTION(name, length)                                                     \
	static __noinline __u64 leaf(__u64 value)                                         \
	{                                                                                 \
		asm volatile(".rept " #length "\n%0 += 1\n.endr" : "+r"(value));          \
		return value == 7 ? bpf_get_prandom_u32() : value;                                                    \
	}                                                                                 \
	static __noinline __u64 branch(__u64 value) { TIMES_32(CALL_LEAF, 1) return value; } \
	static __noinline __u64 name(__u64 value) { TIMES_32(CALL_BRANCH, 1) return value; }

#ifndef LICENCE
#define LICENCE "GPL"
#endif
char LICENSE[] SEC("license") = LICENCE;
