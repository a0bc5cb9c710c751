// Members with subprograms, locks and deep stacks.

#include "member.h"

struct locked {
	struct bpf_spin_lock lock;
	__u32 total;
};

struct timed {
	struct bpf_timer timer;
};

struct pair {
	__u32 first, second;
};

ARRAY(locks, BPF_MAP_TYPE_ARRAY, struct locked, 1);
ARRAY(timers, BPF_MAP_TYPE_ARRAY, struct timed, 1);
ARRAY(table, BPF_MAP_TYPE_ARRAY, __u32, 4);

const volatile __u32 factor = 7;
__u32 running = 5;
__u32 seen;

static __noinline __u32 scramble(__u32 *value)
{
	return *value = *value * factor + running++;
}

static __noinline __u32 scramble_twice(__u32 value)
{
	return scramble(&value) + scramble(&value);
}

MEMBER(static_calls)
{
	__u32 value = byte_at(ctx, tc, PAYLOAD + 4);

	seen++;
	return judge(tc, scramble(&value) + scramble_twice(value) / 3);
}

// Verified apart from its callers, by its type: a wrong type id would fail the load.
__noinline int weigh(struct pair *pair)
{
	return pair ? pair->first * 3 + pair->second++ : 0;
}

__noinline int xdp_length(struct xdp_md *ctx) { return ctx->data_end - ctx->data; }
__noinline int skb_length(struct __sk_buff *skb) { return skb->len; }

MEMBER(global_calls)
{
	struct pair pair = { byte_at(ctx, tc, PAYLOAD + 5), tc ? skb_length(ctx) : xdp_length(ctx) };

	return judge(tc, weigh(&pair) + pair.second);
}

static long step(__u32 index, void *sum)
{
	*(__u32 *)sum = *(__u32 *)sum * 3 + index;
	return 0;
}

static long visit(void *map, __u32 *key, __u32 *value, __u32 *sum)
{
	*value += *sum + *key;
	return 0;
}

MEMBER(callbacks)
{
	__u32 sum = byte_at(ctx, tc, PAYLOAD + 6);

	bpf_loop(sum % 5, step, &sum, 0);
	bpf_for_each_map_elem(&table, visit, &sum, 0);
	return judge(tc, sum);
}

static int on_timer(void *map, __u32 *key, struct timed *timed)
{
	bpf_timer_set_callback(&timed->timer, on_timer);
	return 0;
}

MEMBER(timer)
{
	__u32 only = 0;
	struct timed *timed = bpf_map_lookup_elem(&timers, &only);

	if (!timed)
		return DROP;
	record(bpf_timer_init(&timed->timer, &timers, 1));
	record(bpf_timer_set_callback(&timed->timer, on_timer));
	return PASS;
}

MEMBER(spin_lock)
{
	__u32 only = 0, total = byte_at(ctx, tc, PAYLOAD + 7);
	struct locked *locked = bpf_map_lookup_elem(&locks, &only);

	if (!locked)
		return DROP;
	bpf_spin_lock(&locked->lock);
	total = locked->total += total;
	bpf_spin_unlock(&locked->lock);
	return judge(tc, total);
}

MEMBER(stack_512) { return fill_frame(ctx, tc, 512, &seen); }
MEMBER(stack_504) { return fill_frame(ctx, tc, 504, &seen); }
MEMBER(stack_256) { return fill_frame(ctx, tc, 256, &seen); }

static __noinline int deep_xdp(void *ctx) { return fill_frame(ctx, false, 480, &seen); }
static __noinline int deep_tc(void *ctx) { return fill_frame(ctx, true, 480, &seen); }

MEMBER(deep_callee)
{
	return tc ? deep_tc(ctx) : deep_xdp(ctx);
}

#define LEVEL(name, below) static __noinline __u32 name(__u32 value) { return below(value + 1) * 3; }
LEVEL(level6, scramble_twice)
LEVEL(level5, level6)
LEVEL(level4, level5)
LEVEL(level3, level4)
LEVEL(level2, level3)

MEMBER(eight_frames)
{
	return judge(tc, level2(byte_at(ctx, tc, PAYLOAD + 8)) / 9);
}
