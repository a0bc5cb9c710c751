// A member whose licence is not compatible with the GPL, and a program that needs one that is.

#define LICENCE "Proprietary"
#include "member.h"

MEMBER(closed)
{
	return judge(tc, byte_at(ctx, tc, PAYLOAD + 10));
}

MEMBER(needs_gpl)
{
	return bpf_get_current_task() ? PASS : DROP;
}
