// Programs that read kernel structures through CO-RE. Both loaders take them.

#include "member.h"

struct task_struct {
	// In no kernel's order.
	int tgid;
	int no_such_field;
	int pid;
} __attribute__((preserve_access_index));

SEC("tc")
int process_id(struct __sk_buff *skb)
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
