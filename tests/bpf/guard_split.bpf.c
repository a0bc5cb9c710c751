/* A version whose map values keep their size and change their layout. */
#define TAG 2
#define HIT_FIELDS __u32 flags; __u32 packets;
#include "guard.bpf.c"
