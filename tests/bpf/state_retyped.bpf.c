/* `seen` has another type. */
#define VERSION 4
#define RETYPED
#include "state.bpf.c"
