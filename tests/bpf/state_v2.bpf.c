/* Other code over the same variables. */
#define VERSION 2
#include "state.bpf.c"
