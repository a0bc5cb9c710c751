/* Another version, with another program in its array. */
#define TAG 50
#include "tail.bpf.c"
