/* The verifier refuses guard_xdp here; the other programs are sound. */
#define TAG 2
#define UNVERIFIABLE
#include "guard.bpf.c"
