/* Section names that only libbpf knows, and a program type that has no hook here. */
#include "frame.h"

SEC("tc")
int plain(struct __sk_buff *skb)
{
	tc_stamp(skb, 31);
	return TC_ACT_OK;
}

SEC("tcx/ingress")
int inbound(struct __sk_buff *skb)
{
	tc_stamp(skb, 32);
	return TC_ACT_UNSPEC;
}

SEC("tc/egress")
int outbound(struct __sk_buff *skb)
{
	tc_stamp(skb, 33);
	return TC_ACT_OK;
}

SEC("socket")
int sniff(struct __sk_buff *skb)
{
	return 0;
}

/* The verifier refuses this one. */
SEC("tc")
int unchecked(struct __sk_buff *skb)
{
	return *(__u8 *)(long)skb->data;
}
