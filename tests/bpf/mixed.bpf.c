/* USDT, multi-uprobes, a cgroup program and a TCP congestion control, in one object. */
#include <stdbool.h>
#include "events.h"
#include <bpf/usdt.bpf.h>

SEC("usdt")
int BPF_USDT(on_probe, long number, long offset)
{
	return record(number + offset);
}

SEC("uprobe.multi")
int on_calls(struct pt_regs *ctx)
{
	return record(PT_REGS_PARM1(ctx));
}

SEC("cgroup/connect4")
int on_connect(void *ctx)
{
	record(4);
	return 1;
}

SEC("struct_ops")
void start(void *ctx)
{
	record(6);
}

SEC("struct_ops")
__u32 threshold(void *ctx)
{
	return 10;
}

SEC("struct_ops")
__u32 undo(void *ctx)
{
	return 10;
}

SEC("struct_ops")
void avoid(void *ctx)
{
}

/* Not in the kernel's order, and with only some of its members. */
struct tcp_congestion_ops {
	char name[16];
	void (*init)(void *);
	__u32 (*ssthresh)(void *);
	__u32 (*undo_cwnd)(void *);
	void (*cong_avoid)(void *);
};

SEC(".struct_ops")
struct tcp_congestion_ops steady = {
	.name = "bpfapp_steady",
	.init = start,
	.ssthresh = threshold,
	.undo_cwnd = undo,
	.cong_avoid = avoid,
};

SEC("struct_ops")
void unused(void *ctx)
{
}

struct no_such_ops {
	void (*run)(void *);
};

SEC(".struct_ops.link")
struct no_such_ops unheard_of = { .run = unused };
