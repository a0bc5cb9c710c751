/* Copies each global, as the program sees it, into `readback` under its name. */
#include <stdbool.h>
#include <linux/in6.h>
#include "frame.h"

enum colour { RED, GREEN = 5, BLUE = -2 };

struct rule {
	__u8 protocol;
	__be16 port;
	__u32 weight;
};

const volatile __u8 byte;
const volatile __s16 offset;
const volatile __u32 word;
const volatile __u64 wide;
const volatile __s64 debt;
const volatile bool flag;
const volatile enum colour colour;
const volatile char label[8];
const volatile __u16 list[4] = { 9, 9, 9, 9 };
const volatile struct rule rule = { .weight = 9 };
const volatile __be16 net_port;
const volatile __be32 net_word;
const volatile __be32 ipv4;
const volatile struct in6_addr ipv6;
const volatile __u8 mac[6];
const volatile __u32 raw_bytes;
const volatile __u32 raw_hex;
const volatile __u32 untouched = 1234;
volatile __u32 in_data = 1;
volatile __u32 in_bss;

struct copy {
	__u8 bytes[16];
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 32);
	__type(key, char[16]);
	__type(value, struct copy);
} readback SEC(".maps");

static __noinline void save(const char *name, const volatile __u8 *bytes, __u32 size)
{
	struct copy copy = {};

	for (__u32 i = 0; i < size && i < sizeof(copy.bytes); i++)
		copy.bytes[i] = bytes[i];
	bpf_map_update_elem(&readback, name, &copy, BPF_ANY);
}

#define SAVE(global)                                                      \
	do {                                                              \
		static const char name[16] = #global;                     \
		save(name, (const volatile __u8 *)&global, sizeof(global)); \
	} while (0)

SEC("xdp")
int read_globals(struct xdp_md *ctx)
{
	SAVE(byte);
	SAVE(offset);
	SAVE(word);
	SAVE(wide);
	SAVE(debt);
	SAVE(flag);
	SAVE(colour);
	SAVE(label);
	SAVE(list);
	SAVE(rule);
	SAVE(net_port);
	SAVE(net_word);
	SAVE(ipv4);
	SAVE(ipv6);
	SAVE(mac);
	SAVE(raw_bytes);
	SAVE(raw_hex);
	SAVE(untouched);
	SAVE(in_data);
	SAVE(in_bss);
	return XDP_PASS;
}
