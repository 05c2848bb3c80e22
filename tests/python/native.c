// A user's own extension, for ctypes.
#include "case.h"

#include <sched.h>
#include <stdatomic.h>

MALLOC_SITE(site_native)

static atomic_int churning;

void leak_around(void (*callback)(void)) {
    leak(site_native, 1, 77777);
    callback();
    leak(site_native, 1, 77777);
}

void churn_for_ever(void) {
    churn(site_native, 100, 24);
    churning++;
    for (;;) churn(site_native, 100, 24);
}

void await_churning(int threads) {
    while (churning < threads) sched_yield();
}
