// Counts one process's calls of kill(2).

#include "members.h"

struct process {
	__u64 namespace_device;
	__u64 namespace_inode;
	__u64 pid;
};

// bpftool cannot set a global, so the benchmark finds this value in the file and overwrites it.
#define PLACEHOLDER "the process to watch..."
const volatile union {
	char placeholder[sizeof(struct process)];
	struct process process;
} watched = { PLACEHOLDER };

struct counter_map state SEC(".maps");

SEC("tracepoint/syscalls/sys_enter_kill")
int member(void *ctx)
{
	struct bpf_pidns_info current;

	if (!bpf_get_ns_current_pid_tgid(watched.process.namespace_device,
					 watched.process.namespace_inode, &current, sizeof(current)) &&
	    current.tgid == watched.process.pid)
		counter(ctx, &state);
	return 1;
}
