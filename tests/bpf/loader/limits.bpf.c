// Members that take much of what the kernel allows one program.

#include "member.h"

#define DECLARE_MAP(n) ARRAY(map##n, BPF_MAP_TYPE_ARRAY, __u64, 1);
#define USE_MAP(n) record_in(&map##n, byte);
TIMES_32(DECLARE_MAP, 1)
TIMES_32(DECLARE_MAP, 2)

MEMBER(low_maps)
{
	__u8 byte = byte_at(ctx, tc, PAYLOAD);

	TIMES_32(USE_MAP, 1)
	return judge(tc, byte);
}

MEMBER(high_maps)
{
	__u8 byte = byte_at(ctx, tc, PAYLOAD + 1);

	TIMES_32(USE_MAP, 2)
	return judge(tc, byte);
}

MEMBER(all_maps)
{
	__u8 byte = byte_at(ctx, tc, PAYLOAD + 2);

	TIMES_32(USE_MAP, 1)
	TIMES_32(USE_MAP, 2)
	return byte % 16 ? PASS : DROP;
}

#define DEFINE_FUNCTION(n) static __noinline __u32 function##n(__u32 value) { return value * 3 + n; }
#define CALL_FUNCTION(n) value = function##n(value);
TIMES_32(DEFINE_FUNCTION, 1)
TIMES_32(DEFINE_FUNCTION, 2)
TIMES_32(DEFINE_FUNCTION, 3)

MEMBER(many_functions)
{
	__u32 value = byte_at(ctx, tc, PAYLOAD + 3);

	TIMES_32(CALL_FUNCTION, 1)
	TIMES_32(CALL_FUNCTION, 2)
	TIMES_32(CALL_FUNCTION, 3)
	return judge(tc, value);
}

// Over a third of the verifier's budget.
COSTLY_FUNCTION(churn, 335)

MEMBER(costly)
{
	return judge(tc, churn(opaque(8)) + byte_at(ctx, tc, PAYLOAD + 4));
}

// Its early exit is further from its end than a jump can reach.
MEMBER(long_body)
{
	__u64 value = byte_at(ctx, tc, PAYLOAD + 5);

	asm volatile("if %0 > 31 goto +2\nr0 = %1\nexit" : "+r"(value) : "i"(DROP) : "r0");
	asm volatile(".rept 33000\n%0 += 1\n.endr" : "+r"(value));
	return judge(tc, value);
}
