// A timer's handler jumps out of a loop of allocations, as an interpreter's does on an interrupt.
// It leaves a hook at any instruction, perhaps with a record half written or a lock held.
// build: -L. -llongjmp_at_random.lib
// exit: 0
// expect: site_after allocations=50500 leaked_bytes=5000
// expect: site_thread allocations=50000 leaked_bytes=0
// stack: site_after < main
#include "case.h"
#include <setjmp.h>
#include <signal.h>

static sigjmp_buf escape;

MALLOC_SITE(site_interrupted)
MALLOC_SITE(site_after)
MALLOC_SITE(site_thread)

static void jump_out(int number) { siglongjmp(escape, number); }

FRAME void allocate_until_interrupted(int microseconds) {
    if (sigsetjmp(escape, 1)) return;
    ualarm(microseconds, 0);
    churn(site_interrupted, 5000, 8);
    for (;;) pause();
}

static void *work(void *unused) {
    churn(site_thread, 50000, 8);
    return unused;
}

int main(void) {
    signal(SIGALRM, jump_out);
    for (int i = 0; i < 500; i++) {
        allocate_until_interrupted(20 + i % 100);
        churn(site_after, 100, 10);
        leak(site_after, 1, 10);
    }
    join_thread(start_thread(work, NULL));
    puts("interrupted 500 times");
    return 0;
}
