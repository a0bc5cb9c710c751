/* fentry and fexit on a function of four arguments, of which the first is a descriptor. */
#include "events.h"

SEC("fentry/__sys_accept4")
int on_entry(__u64 *arguments)
{
	return record((__u32)arguments[0]);
}

SEC("fexit/__sys_accept4")
int on_exit(__u64 *arguments)
{
	return record((__u32)arguments[4]);
}

SEC("fentry/no_such_function")
int on_nothing(__u64 *arguments)
{
	return record(0);
}
