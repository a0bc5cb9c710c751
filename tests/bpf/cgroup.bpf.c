/* One program for each kind of cgroup hook. */
#include "events.h"
#include <bpf/bpf_endian.h>

const volatile int verdict = 1;

#define JUDGE(section, name)       \
	SEC(section)               \
	int name(void *ctx)        \
	{                          \
		record(0);         \
		return verdict & 1; \
	}

/* Not every kind may ask for the current thread, and the verifier skips the call while `thread` is 0. */
JUDGE("cgroup_skb/egress", on_egress)
JUDGE("cgroup/skb", on_packet)
JUDGE("cgroup/sock_create", on_socket)
JUDGE("cgroup/connect4", on_connect)
JUDGE("cgroup/setsockopt", on_option)
JUDGE("cgroup/sysctl", on_sysctl)
JUDGE("cgroup/dev", on_device)
JUDGE("sockops", on_tcp)

static __always_inline int to_next_port(struct bpf_sock_addr *address)
{
	record(0);
	address->user_port = bpf_htons(bpf_ntohs(address->user_port) + 1);
	return 1;
}

SEC("cgroup/connect4")
int redirect(struct bpf_sock_addr *address)
{
	return to_next_port(address);
}

SEC("cgroup/connect4")
int redirect_renamed(struct bpf_sock_addr *address)
{
	return to_next_port(address);
}
