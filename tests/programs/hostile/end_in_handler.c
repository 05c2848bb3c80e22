// Children leave by _exit, exit and exec, and one forks, from a handler that interrupted malloc.
// Writing out the last events must not wait for the interrupted hook, which never goes on.
// build: -L. -lend_in_handler.lib
// exit: 0
// expect: site_before allocations=4004 leaked_bytes=40
// expect: site_in_handler allocations=5 leaked_bytes=100
#include "case.h"
#include <signal.h>

extern int raise_in_allocator;
static int way;

MALLOC_SITE(site_before)
MALLOC_SITE(site_in_handler)

static void leave(int number) {
    leak(site_in_handler, 1, 20);
    if (way == 0) _exit(0);
    if (way == 1) exit(0);
    if (way == 2) execl("/bin/true", "true", NULL);
    pid_t child = fork();
    if (child == 0) leak(site_in_handler, 1, 20);
    else reap(child);
    KEEP(number);
}

int main(void) {
    signal(SIGUSR1, leave);
    for (way = 0; way < 4; way++) {
        pid_t child = fork();
        if (child == 0) {
            churn(site_before, 1000, 10);
            leak(site_before, 1, 10);
            *(volatile int *)&raise_in_allocator = SIGUSR1;
            KEEP(way);
            KEEP(malloc(8));
            exit(way != 3);
        }
        reap(child);
    }
    puts("left four ways");
    return 0;
}
