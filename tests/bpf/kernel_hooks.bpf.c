/* The hooks that can watch a call of getpgid(), and those that need no event. */
#include <asm/unistd.h>
#include <linux/errno.h>
#include "events.h"

const volatile int denies;

#define WATCH(section, name)      \
	SEC(section)              \
	int name(void *ctx)       \
	{                         \
		return record(0); \
	}

WATCH("ksyscall/getpgid", on_syscall)
WATCH("kretsyscall/getpgid", on_syscall_return)
WATCH("kprobe.multi/__x64_sys_getpgi?", on_many)
WATCH("kretprobe.multi/__x64_sys_getpgid", on_many_returns)
WATCH("fmod_ret/security_task_getpgid", on_modify)
WATCH("perf_event", on_sample)

SEC("raw_tp/sys_enter")
int on_raw(__u64 *arguments)
{
	return arguments[1] == __NR_getpgid ? record(0) : 0;
}

SEC("tp_btf/sys_enter")
int on_typed(__u64 *arguments)
{
	return arguments[1] == __NR_getpgid ? record(0) : 0;
}

SEC("lsm/task_getpgid")
int on_security(void *ctx)
{
	record(0);
	return denies && thread == (__u32)bpf_get_current_pid_tgid() ? -EPERM : 0;
}

struct iteration {
	struct {
		void *seq;
		__u64 session;
		__u64 number;
	} *meta;
	void *map;
	__u32 *key;
};

SEC("iter/task")
int list_tasks(struct iteration *ctx)
{
	if (ctx->meta->number == 0) {
		BPF_SEQ_PRINTF(ctx->meta->seq, "step %llu\n", step);
		record(0);
	}
	return 0;
}

SEC("iter/bpf_map_elem")
int list_keys(struct iteration *ctx)
{
	__u32 *key = ctx->key;

	if (key)
		BPF_SEQ_PRINTF(ctx->meta->seq, "key %u\n", *key);
	return 0;
}
