// Programs that are fitted to the running kernel as they load.

#include "member.h"

struct task_struct {
	// In no kernel's order.
	int tgid;
	int no_such_field;
	int pid;
} __attribute__((preserve_access_index));

extern __u32 LINUX_KERNEL_VERSION __kconfig;
extern int CONFIG_NO_SUCH_OPTION __kconfig;
extern int no_such_kfunc(void) __ksym;

SEC("xdp")
int process_id(struct xdp_md *ctx)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	int id = 0;

	bpf_probe_read_kernel(&id, sizeof(id), &task->tgid);
	return id;
}

SEC("xdp")
int missing_field(struct xdp_md *ctx)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	int value = 0;

	bpf_probe_read_kernel(&value, sizeof(value), &task->no_such_field);
	return value;
}

SEC("xdp") int kernel_version(struct xdp_md *ctx) { return LINUX_KERNEL_VERSION; }
SEC("xdp") int missing_option(struct xdp_md *ctx) { return CONFIG_NO_SUCH_OPTION; }
SEC("xdp") int missing_kfunc(struct xdp_md *ctx) { return no_such_kfunc(); }
SEC("no_such_type") int missing_type(void *ctx) { return 0; }

struct tcp_congestion_ops {
	char name[16];
};

SEC(".struct_ops") struct tcp_congestion_ops congestion = { .name = "bpfapp_test" };
