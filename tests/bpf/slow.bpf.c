/* Programs that take the verifier seconds. They are simply long, since newer verifiers see through
 * loops and nested calls at once. */
#include "frame.h"

#define SLOW(name)                                                      \
	SEC("xdp")                                                      \
	int name(struct xdp_md *ctx)                                    \
	{                                                               \
		asm volatile(".rept 200000\n"                           \
			     "call %0\n"                                \
			     ".endr"                                    \
			     :                                          \
			     : "i"(BPF_FUNC_get_prandom_u32)            \
			     : "r0", "r1", "r2", "r3", "r4", "r5");     \
		return XDP_PASS;                                        \
	}

SLOW(slow_0)
SLOW(slow_1)
SLOW(slow_2)
SLOW(slow_3)
SLOW(slow_4)
SLOW(slow_5)
