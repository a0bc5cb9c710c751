// Members that call kfuncs which most kernels keep in a module.

#include "member.h"

struct nf_conn {};

struct bpf_ct_opts {
	__s32 netns_id;
	__s32 error;
	__u8 l4proto;
	__u8 reserved[3];
};

extern struct nf_conn *bpf_xdp_ct_lookup(struct xdp_md *, struct bpf_sock_tuple *, __u32,
					 struct bpf_ct_opts *, __u32) __ksym;
extern struct nf_conn *bpf_skb_ct_lookup(struct __sk_buff *, struct bpf_sock_tuple *, __u32,
					 struct bpf_ct_opts *, __u32) __ksym;
extern void bpf_ct_release(struct nf_conn *) __ksym;

MEMBER(conntrack)
{
	// No connection has this tuple, so the result is one of two errors.
	struct bpf_ct_opts options = { .netns_id = -1, .l4proto = byte_at(ctx, tc, PAYLOAD) % 2 ? 17 : 99 };
	struct bpf_sock_tuple tuple = {};
	struct nf_conn *found;

	if (tc)
		found = bpf_skb_ct_lookup(ctx, &tuple, sizeof(tuple.ipv4), &options, sizeof(options));
	else
		found = bpf_xdp_ct_lookup(ctx, &tuple, sizeof(tuple.ipv4), &options, sizeof(options));
	if (found)
		bpf_ct_release(found);
	record(options.error);
	return options.error ? PASS : DROP;
}
