// Drops every packet that a cgroup sends.

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

SEC("cgroup_skb/egress")
int silence(struct __sk_buff *skb)
{
	return 0;
}
