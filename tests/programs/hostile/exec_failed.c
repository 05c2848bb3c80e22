// Fails to exec and to spawn, over and over, while another thread allocates.
// A profiler that closed its trace for the exec has to take up recording again, and keep errno.
// exit: 0
// expect: site_between allocations=5050 leaked_bytes=500
// expect: site_worker allocations=200000 leaked_bytes=0
// quiet: incomplete
#include "case.h"
#include <spawn.h>

MALLOC_SITE(site_between)
MALLOC_SITE(site_worker)

static void *work(void *unused) {
    churn(site_worker, 200000, 20);
    return unused;
}

int main(void) {
    char *args[] = {"no-such-program", NULL};
    pthread_t worker = start_thread(work, NULL);
    for (int i = 0; i < 50; i++) {
        pid_t child;
        CHECK(execv(args[0], args) == -1 && errno == ENOENT);
        CHECK(execl("/", "/", NULL) == -1 && errno == EACCES);
        CHECK(posix_spawn(&child, args[0], NULL, NULL, args, environ) == ENOENT);
        churn(site_between, 100, 10);
        leak(site_between, 1, 10);
    }
    join_thread(worker);
    puts("still here");
    return 0;
}
