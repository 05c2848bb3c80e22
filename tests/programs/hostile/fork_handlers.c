// Allocates in fork handlers that a library registered before the profiler did, and in its own.
// They run on either side of the profiler's, while the child is only half set up.
// build: -L. -lfork_handlers.lib
// exit: 0
// expect: site_prepare allocations=20 leaked_bytes=200
// expect: site_parent allocations=20 leaked_bytes=400
// expect: site_child allocations=20 leaked_bytes=600
#include "case.h"

extern void register_handlers(void);

int main(void) {
    register_handlers();
    for (int i = 0; i < 10; i++) {
        pid_t child = fork();
        if (child == 0) exit(0);
        reap(child);
    }
    return 0;
}
