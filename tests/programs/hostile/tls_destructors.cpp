// Allocates in thread_local destructors, and in key destructors through their last round.
// The profiler's own state for the thread may be gone by then, or be made only then.
// exit: 0
// expect: site_held allocations=101 leaked_bytes=0
// expect: site_object allocations=202 leaked_bytes=1010
// expect: site_key allocations=1600 leaked_bytes=16000
// stack: site_key < on_key_destroyed
// quiet: unmatched_frees
#include "case.h"
#include <limits.h>

static pthread_key_t key;

MALLOC_SITE(site_held)
MALLOC_SITE(site_object)
MALLOC_SITE(site_key)

struct Local {
    void *held = site_held(100);
    ~Local() {
        free(held);
        churn(site_object, 1, 10);
        leak(site_object, 1, 10);
    }
};
static thread_local Local local;

FRAME void on_key_destroyed(void *round) {
    churn(site_key, 1, 20);
    leak(site_key, 1, 20);
    if ((uintptr_t)round < PTHREAD_DESTRUCTOR_ITERATIONS) pthread_setspecific(key, (char *)round + 1);
}

static void *live(void *with_object) {
    if (with_object) KEEP(local.held);
    pthread_setspecific(key, (void *)1);
    return nullptr;
}

int main() {
    KEEP(local.held);
    CHECK(pthread_key_create(&key, on_key_destroyed) == 0);
    for (int i = 0; i < 100; i++) {
        pthread_t a = start_thread(live, &key), b = start_thread(live, nullptr);
        join_thread(a);
        join_thread(b);
    }
    puts("destructors ran");
}
