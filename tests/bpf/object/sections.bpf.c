// Programs whose sections say more or less about where they attach.
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

#define PROGRAM(name, section) SEC(section) int name(void *ctx) { return 0; }

PROGRAM(unplaced, "fentry")
PROGRAM(on_kill, "tp/syscalls/sys_enter_kill")
PROGRAM(on_malloc, "uprobe/libc.so.6:malloc")
PROGRAM(any_function, "kprobe")
PROGRAM(any_library, "uprobe/malloc")
PROGRAM(leaving, "tcx/egress")
PROGRAM(on_socket, "socket")
