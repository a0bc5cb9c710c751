#include <linux/pkt_cls.h>

#include "members.h"

struct counter_map state SEC(".maps");

SEC("tc")
int member(struct __sk_buff *skb)
{
	counter(skb, &state);
	return TC_ACT_UNSPEC;
}
