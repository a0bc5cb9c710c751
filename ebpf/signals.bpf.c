// A tracepoint tracer: counts calls of kill(2) by sender, sender's parent and signal.

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

// Only the fields used. CO-RE finds their offsets in the running kernel at load time.
struct task_struct {
	int tgid;
	struct task_struct *real_parent;
} __attribute__((preserve_access_index));

struct syscall_trace_enter {
	unsigned long args[2];
} __attribute__((preserve_access_index));

// The process to watch; 0 watches all.
const volatile __u32 only_pid = 0;

struct sender {
	char command[16];
	__u32 parent_pid;
	int signal;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1024);
	__type(key, struct sender);
	__type(value, __u64);
} sent SEC(".maps");

SEC("tracepoint/syscalls/sys_enter_kill")
int count_signals(struct syscall_trace_enter *ctx)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct sender sender = {};
	__u64 zero = 0, *count;

	if (only_pid && bpf_get_current_pid_tgid() >> 32 != only_pid)
		return 1;

	bpf_get_current_comm(sender.command, sizeof(sender.command));
	sender.parent_pid = BPF_CORE_READ(task, real_parent, tgid);
	sender.signal = ctx->args[1];

	bpf_map_update_elem(&sent, &sender, &zero, BPF_NOEXIST);
	count = bpf_map_lookup_elem(&sent, &sender);
	if (count)
		__sync_fetch_and_add(count, 1);
	// 0 would hide the event from perf and other readers of this tracepoint.
	return 1;
}

char LICENSE[] SEC("license") = "GPL";
