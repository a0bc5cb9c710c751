/* Stamps the frame's length, read through a kernel function. */
#include "frame.h"

struct sk_buff {
	unsigned int len;
} __attribute__((preserve_access_index));

extern void *bpf_cast_to_kern_ctx(void *ctx) __ksym;

SEC("tc")
int measure(struct __sk_buff *skb)
{
	struct sk_buff *kernel_skb = bpf_cast_to_kern_ctx(skb);

	tc_stamp(skb, kernel_skb->len);
	return TC_ACT_OK;
}
