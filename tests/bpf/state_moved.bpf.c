/* New variables move the old ones; their sum ends the trail. */
#define VERSION 3
#define MOVED
#include "state.bpf.c"
