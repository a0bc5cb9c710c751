// Programs whose target is part of the load. Both loaders take them.

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

SEC("fentry/no_such_function") int on_entry(void *ctx) { return 0; }
SEC("fexit") int on_exit(void *ctx) { return 0; }
SEC("tracepoint/syscalls/sys_enter_kill") int on_kill(void *ctx) { return 0; }
SEC("uprobe") int on_call(void *ctx) { return 0; }

char LICENSE[] SEC("license") = "GPL";
