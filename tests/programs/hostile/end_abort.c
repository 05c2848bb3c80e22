// Children end by quick_exit, by the exit system call and by overflowing their stack; then it aborts.
// Only the first passes through anything that a hook can see.
// exit: signal 6
// expect: site_early allocations=4000 leaked_bytes=0
// expect: site_last allocations=40 leaked_bytes=4000
#include "case.h"
#include <sys/resource.h>
#include <sys/syscall.h>

MALLOC_SITE(site_early)
MALLOC_SITE(site_last)

FRAME void overflow(int forever) {
    char padding[1024];
    KEEP(padding);
    if (forever) overflow(forever);
    KEEP(padding);
}

static void allocate(void) {
    churn(site_early, 1000, 32);
    leak(site_last, 10, 100);
}

int main(void) {
    CHECK(setrlimit(RLIMIT_STACK, &(struct rlimit){1 << 20, 1 << 20}) == 0);
    for (int way = 0; way < 3; way++) {
        int status;
        if (fork() == 0) {
            allocate();
            if (way == 0) quick_exit(3);
            if (way == 1) syscall(SYS_exit_group, 4);
            overflow(1);
        }
        CHECK(wait(&status) > 0);
        dprintf(1, "status %d\n", status);
    }
    allocate();
    abort();
}
