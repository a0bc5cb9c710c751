// Programs that reach an extern each, in different ways.
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

extern int direct(void) __ksym;
extern int in_call(void) __ksym;
extern int in_callback(void) __ksym;
extern int in_slot(void) __ksym;
extern const int variable __ksym;
extern unsigned int LINUX_KERNEL_VERSION __kconfig;

static __noinline int inner(void)
{
	return in_call();
}

static __noinline int outer(void)
{
	return inner() + 1;
}

static long step(__u32 index, void *data)
{
	return in_callback();
}

SEC("tc")
int calls_directly(void *ctx)
{
	return direct() + variable + LINUX_KERNEL_VERSION;
}

SEC("tc")
int calls_functions(void *ctx)
{
	return outer();
}

SEC("tc")
int loops(void *ctx)
{
	return bpf_loop(2, step, 0, 0);
}

SEC("tc")
int stage(void *ctx)
{
	return in_slot();
}

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__type(key, __u32);
	__uint(max_entries, 1);
	__array(values, int(void *));
} stages SEC(".maps") = { .values = { stage } };

SEC("tc")
int jumps(void *ctx)
{
	bpf_tail_call(ctx, &stages, 0);
	return 0;
}
