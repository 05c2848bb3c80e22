// A signal arrives inside malloc, realloc and free, and its handler jumps out. The hook never
// returns, so a re-entry guard stays set, and later calls come from above and below its frame.
// build: -L. -llongjmp_from_hook.lib
// exit: 0
// expect: site_abandoned allocations=0
// expect: site_after allocations=30030 leaked_bytes=300
// expect: site_deeper allocations=30 leaked_bytes=600
// stack: site_after < main
// stack: site_deeper < far_down < main
#include "case.h"
#include <setjmp.h>
#include <signal.h>

extern int raise_in_allocator;
static sigjmp_buf escape;

MALLOC_SITE(site_abandoned)
MALLOC_SITE(site_after)
MALLOC_SITE(site_deeper)

static void jump_out(int number) { siglongjmp(escape, number); }

FRAME void far_down(void) {
    char padding[8192];
    KEEP(padding);
    leak(site_deeper, 1, 20);
    KEEP(padding);
}

FRAME void abandon(int call) {
    void *block = malloc(8);
    KEEP(block);
    if (sigsetjmp(escape, 1)) return;
    *(volatile int *)&raise_in_allocator = SIGUSR1;
    KEEP(block);
    if (call == 0) site_abandoned(8);
    if (call == 1) KEEP(realloc(block, 16));
    if (call == 2) free(block);
    CHECK(!"the handler jumped");
}

int main(void) {
    signal(SIGUSR1, jump_out);
    for (int i = 0; i < 30; i++) {
        abandon(i % 3);
        if (i % 2) far_down();
        churn(site_after, 1000, 10);
        leak(site_after, 1, 10);
        if (i % 2 == 0) far_down();
    }
    puts("jumped out 30 times");
    return 0;
}
