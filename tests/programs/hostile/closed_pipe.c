// A child closes its end of a pipe and drops a lock, and waits for its parent to notice both.
// A thread with a copy of the descriptor table would keep them open.
// exit: 0
// expect: site_child allocations=1001 leaked_bytes=10
#include "case.h"
#include <fcntl.h>
#include <sys/file.h>

MALLOC_SITE(site_child)

int main(void) {
    int closed[2], noticed[2], locked = open("app", O_RDONLY);
    char byte;
    alarm(60);
    CHECK(pipe(closed) == 0 && pipe(noticed) == 0 && flock(locked, LOCK_EX) == 0);
    pid_t child = fork();
    if (child == 0) {
        churn(site_child, 1000, 10);
        usleep(30000);
        CHECK(close(locked) == 0 && close(closed[1]) == 0 && close(noticed[1]) == 0);
        CHECK(read(noticed[0], &byte, 1) == 0);
        leak(site_child, 1, 10);
        exit(0);
    }
    CHECK(close(locked) == 0 && close(closed[1]) == 0);
    CHECK(read(closed[0], &byte, 1) == 0);
    CHECK(flock(open("app", O_RDONLY), LOCK_EX) == 0);
    CHECK(close(noticed[1]) == 0);
    reap(child);
    puts("both noticed");
    return 0;
}
