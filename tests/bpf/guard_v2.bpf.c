/* Another version with the same maps. */
#define TAG 2
#include "guard.bpf.c"
