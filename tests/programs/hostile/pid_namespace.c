// Puts its children in a new pid namespace, where it may. It can then start no thread, its
// first child must be the namespace's init, and pids no longer tell processes apart.
// exit: 0
// expect: site_outside allocations=200002 leaked_bytes=20
// expect: site_init allocations=50001 leaked_bytes=20
// expect: site_new_image allocations=2 leaked_bytes=60
#include "case.h"
#include <sched.h>

MALLOC_SITE(site_outside)
MALLOC_SITE(site_init)
MALLOC_SITE(site_new_image)

static void work(site_fn site, int count, size_t size) {
    churn(site, count, size);
    leak(site, 1, size);
}

int main(int argc, char **argv) {
    if (argc > 1) {
        leak(site_new_image, 2, 30);
        return 0;
    }
    int entered = allowed("a new pid namespace", unshare(CLONE_NEWPID | (getuid() ? CLONE_NEWUSER : 0)));
    work(site_outside, 100000, 10);
    pid_t init = fork();
    if (init == 0) {
        CHECK(!entered || getpid() == 1);
        work(site_init, 50000, 20);
        pid_t child = fork();
        if (child == 0) _exit(execl(argv[0], argv[0], "again", NULL));
        reap(child);
        exit(0);
    }
    reap(init);
    work(site_outside, 100000, 10);
    return 0;
}
