// A variable of every sort of type. The codec must produce the bytes that the compiler does.
#include <stdbool.h>
#include <linux/bpf.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

enum level { QUIET, NORMAL, LOUD = 7 };
enum slope { DOWN = -1, UP = 1 };
enum wide { NEAR = 1, FAR = 0xf000000000000001ULL };

struct rule {
	__u8 protocol;
	__be16 port;
	__be32 source;
	enum level level;
};

struct flags {
	__u32 low : 3;
	int tilt : 5;
	bool on : 1;
	enum level level : 3;
	__u64 long_one : 40;
};

struct nested {
	__u16 tag;
	union {
		__u32 whole;
		struct {
			__u8 first, second, third, fourth;
		};
	};
};

const volatile __u8 small = 200;
const volatile __s16 negative = -300;
const volatile __u32 word = 0x01020304;
const volatile __u64 largest = -1ULL;
const volatile __s64 least = -9223372036854775807LL - 1;
const volatile unsigned __int128 huge = (unsigned __int128)1 << 100;
const volatile __int128 huge_negative = -((__int128)1 << 64);
const volatile bool yes = true;
const volatile float single = 0.1f;
const volatile double twice = -2.5e100;
const volatile enum level level = LOUD;
const volatile enum slope slope = DOWN;
const volatile enum wide wide = FAR;
const volatile __be16 port = __bpf_constant_htons(443);
const volatile __be32 source = __bpf_constant_htonl(0xc0000201);
const volatile __be64 cookie = __bpf_constant_cpu_to_be64(258);
const volatile __u32 plain_address = __bpf_constant_htonl(0xc0000201);
const volatile struct in_addr v4 = { __bpf_constant_htonl(0xc0000201) };
const volatile struct in6_addr v6 = { { { 0x20, 0x01, 0x0d, 0xb8, [15] = 1 } } };
const volatile __u8 v4_bytes[4] = { 192, 0, 2, 1 };
const volatile __u8 v6_bytes[16] = { 0x20, 0x01, 0x0d, 0xb8, [15] = 1 };
const volatile __u32 v6_words[4] = { __bpf_constant_htonl(0x20010db8), 0, 0, __bpf_constant_htonl(1) };
const volatile __u8 mac[6] = { 2, 0, 0, 0, 0xab, 1 };
const volatile char comm[16] = "a\"b\n";
const volatile char address_text[16] = "2001:db8::1";
const volatile __u8 byte_text[16] = "sshd";
const volatile __u16 grid[2][2] = { { 1, 2 }, { 3 } };
const volatile struct rule rules[2] = { { 6, __bpf_constant_htons(80), __bpf_constant_htonl(0x0a000001), NORMAL } };
const volatile struct flags flags = { 5, -16, true, LOUD, 0x8000000001 };
const volatile struct nested nested = { .tag = 9, .first = 1, .second = 2, .third = 2, .fourth = 1 };

const volatile struct {
	__u32 prefixlen;
	__u8 address[4];
} network = { 24, { 192, 0, 2, 0 } };

const volatile struct {
	__u32 prefixlen;
	struct in6_addr address;
} network6 = { 32, { { { 0x20, 0x01, 0x0d, 0xb8 } } } };

const volatile union {
	__be32 v4;
	struct in6_addr v6;
} either = { .v4 = __bpf_constant_htonl(0xc0000201) };

// A field whose name is also the key of a raw value.
const volatile struct {
	__u16 packets, bytes;
} traffic = { .bytes = 0x0505 };

__u32 started = 3;
__u32 tuned SEC(".data.tuning") = 4;
__u64 seen;

SEC("xdp")
int pass(struct xdp_md *ctx)
{
	static volatile __u64 calls;

	calls++;
	bpf_printk("seen %llu", seen);
	return XDP_PASS;
}

char LICENSE[] SEC("license") = "GPL";
