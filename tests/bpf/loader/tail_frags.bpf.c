// The members that make tail calls, for packets of several buffers.

#define XDP_SECTION "xdp.frags"
#include "tail.bpf.c"
