// Programs that name things of the running kernel, most of which no kernel has.

#include "member.h"

extern __u32 LINUX_KERNEL_VERSION __kconfig;
extern int CONFIG_NO_SUCH_OPTION __kconfig;
extern int no_such_kfunc(void) __ksym;

SEC("xdp") int kernel_version(struct xdp_md *ctx) { return LINUX_KERNEL_VERSION; }
SEC("xdp") int missing_option(struct xdp_md *ctx) { return CONFIG_NO_SUCH_OPTION; }
SEC("xdp") int missing_kfunc(struct xdp_md *ctx) { return no_such_kfunc(); }
SEC("no_such_type") int missing_type(void *ctx) { return 0; }

struct tcp_congestion_ops {
	char name[16];
};

SEC(".struct_ops") struct tcp_congestion_ops congestion = { .name = "bpfapp_test" };
