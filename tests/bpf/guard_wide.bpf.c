/* A version whose map values are larger. */
#define TAG 2
#define HIT_FIELDS __u64 packets; __u64 bytes;
#include "guard.bpf.c"
