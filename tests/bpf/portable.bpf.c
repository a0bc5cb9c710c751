/* Programs that are right only if the loader fits them to the running kernel. */
#include <stdbool.h>
#include "events.h"
#include <bpf/bpf_core_read.h>

/* Not the kernel's layout. */
struct task_struct {
	int tgid;
	struct task_struct *real_parent;
} __attribute__((preserve_access_index));

extern __u32 LINUX_KERNEL_VERSION __kconfig;
extern bool CONFIG_BPF_SYSCALL __kconfig;

SEC("tracepoint/syscalls/sys_enter_kill")
int parent_pid(void *ctx)
{
	struct task_struct *task = (void *)bpf_get_current_task();

	return record(BPF_CORE_READ(task, real_parent, tgid));
}

SEC("tracepoint/syscalls/sys_enter_kill")
int kernel_major(void *ctx)
{
	return record(CONFIG_BPF_SYSCALL ? LINUX_KERNEL_VERSION >> 16 : 0);
}
