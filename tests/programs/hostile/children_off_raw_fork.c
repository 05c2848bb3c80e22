// With children left out, one that was forked past the fork handlers allocates and exits.
// env: TRACK_CHILDREN=0
// exit: 0
// expect: site_parent allocations=20 leaked_bytes=200
// expect: site_child allocations=0
#include "case.h"
#include <signal.h>
#include <sys/syscall.h>

MALLOC_SITE(site_parent)
MALLOC_SITE(site_child)

int main(void) {
    leak(site_parent, 10, 10);
    pid_t child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child == 0) {
        churn(site_child, 10000, 10);
        exit(0);
    }
    reap(child);
    leak(site_parent, 10, 10);
    return 0;
}
