/* The hooks of namespaces, netkit devices and maps of sockets. */
#include "events.h"

const volatile int passes = 1;

struct {
	__uint(type, BPF_MAP_TYPE_SOCKMAP);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} sockets SEC(".maps");

#define JUDGE(section, name, pass, drop)     \
	SEC(section)                         \
	int name(void *ctx)                  \
	{                                    \
		record(0);                   \
		return passes ? pass : drop; \
	}

JUDGE("sk_lookup", on_lookup, SK_PASS, SK_DROP)
JUDGE("netfilter", on_netfilter, 1, 0)
JUDGE("netkit/primary", on_netkit, 0, 2)
JUDGE("flow_dissector", on_flow, BPF_DROP, BPF_DROP)
JUDGE("sk_msg", on_send, SK_PASS, SK_DROP)
JUDGE("sk_skb/stream_verdict", on_receive, SK_PASS, SK_DROP)
