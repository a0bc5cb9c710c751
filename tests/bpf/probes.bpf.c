/* One program for each kind of probe. Each records an argument or a result. */
#include "events.h"

SEC("tracepoint/syscalls/sys_enter_kill")
int on_kill(struct syscall_entry *entry)
{
	return record(entry->arguments[0]);
}

SEC("tracepoint")
int on_syscall(struct syscall_entry *entry)
{
	return record(entry->arguments[0]);
}

SEC("uprobe")
int on_call(struct pt_regs *ctx)
{
	return record(PT_REGS_PARM1(ctx));
}

SEC("uretprobe")
int on_return(struct pt_regs *ctx)
{
	return record(PT_REGS_RC(ctx));
}

SEC("kprobe")
int on_kernel_call(struct pt_regs *ctx)
{
	return record((__u32)PT_REGS_PARM1(ctx));
}

SEC("kretprobe")
int on_kernel_return(struct pt_regs *ctx)
{
	return record((__u32)PT_REGS_RC(ctx));
}

SEC("kprobe/__sys_accept4")
int on_accept(struct pt_regs *ctx)
{
	return record((__u32)PT_REGS_PARM1(ctx));
}
