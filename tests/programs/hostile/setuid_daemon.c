// Drops to an unprivileged user if it is root, and forks twice. The middle process exits first,
// so the last one has whatever it needs from a grandparent and a parent that is gone; then it is killed.
// exit: 0
// expect: site_daemon allocations=50001 leaked_bytes=40
#include "case.h"
#include <signal.h>
#include <sys/prctl.h>

MALLOC_SITE(site_daemon)

int main(void) {
    drop_root();
    CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    if (fork() == 0) {
        pid_t parent = getpid();
        if (fork() != 0) exit(0);
        while (getppid() == parent) usleep(1000);
        churn(site_daemon, 50000, 40);
        leak(site_daemon, 1, 40);
        raise(SIGKILL);
    }
    while (wait(NULL) > 0) {}
    return 0;
}
