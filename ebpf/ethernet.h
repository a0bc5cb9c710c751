// Finds what an Ethernet frame carries, behind any VLAN tags.
#pragma once

#include <linux/bpf.h>
#include <linux/if_ether.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define MAX_VLAN_TAGS 4

struct vlan_tag {
	__be16 control;
	__be16 protocol;
};

static __always_inline int is_vlan(__be16 protocol)
{
	return protocol == bpf_htons(ETH_P_8021Q) || protocol == bpf_htons(ETH_P_8021AD);
}

// Returns the payload and sets `protocol`; NULL if the frame is cut short or has too many tags.
static __always_inline void *ethernet_payload(void *data, void *end, __be16 *protocol)
{
	struct ethhdr *header = data;
	struct vlan_tag *next = (void *)(header + 1);

	if ((void *)next > end)
		return NULL;
	*protocol = header->h_proto;
	for (int tags = 0; is_vlan(*protocol); tags++, next++) {
		if (tags == MAX_VLAN_TAGS || (void *)(next + 1) > end)
			return NULL;
		*protocol = next->protocol;
	}
	return next;
}
