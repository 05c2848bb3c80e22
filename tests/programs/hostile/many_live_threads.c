// Keeps 700 threads alive at once, each with events that it has not handed over.
// That is more buffers than a pool or a queue of a fixed size has room for.
// exit: 0
// expect: site_crowd allocations=140700 leaked_bytes=7000
#include "case.h"

enum { THREADS = 700 };
static pthread_barrier_t everyone;

MALLOC_SITE(site_crowd)

static void *work(void *unused) {
    churn(site_crowd, 100, 10);
    pthread_barrier_wait(&everyone);
    churn(site_crowd, 100, 10);
    leak(site_crowd, 1, 10);
    return unused;
}

int main(void) {
    pthread_t threads[THREADS];
    pthread_barrier_init(&everyone, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) threads[i] = start_thread(work, NULL);
    for (int i = 0; i < THREADS; i++) join_thread(threads[i]);
    return 0;
}
