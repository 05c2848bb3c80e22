// Allocates blocks of many sizes in two threads and a forked child. Each site keeps every fourth block.
// With a number for an argument, it only allocates and frees so many small blocks.
#include "case.h"

MALLOC_SITE(site_small)
MALLOC_SITE(site_medium)
MALLOC_SITE(site_large)
MALLOC_SITE(site_mixed)
MALLOC_SITE(site_forked)

SITE void *site_grown(void *old, size_t size) {
    void *p = realloc(old, size);
    KEEP(p);
    return p;
}

static void keep_some(site_fn site, int count, size_t size) {
    for (int i = 0; i < count; i++) {
        void *p = site(size);
        if (i % 4) free(p);
    }
}

static void *work(void *unused) {
    keep_some(site_small, 200000, 24);
    keep_some(site_medium, 2000, 4096);
    keep_some(site_large, 40, 1 << 18);
    for (int round = 0; round < 100; round++)
        for (size_t size = 1; size <= 1 << 14; size *= 4) keep_some(site_mixed, 8, size);
    for (int i = 0; i < 1000; i++) {
        void *p = NULL;
        for (size_t size = 500; size <= 4000; size += 500) p = site_grown(p, size);
        if (i % 4) free(p);
    }
    return unused;
}

int main(int count, char **arguments) {
    if (count > 1) {
        churn(site_small, atoi(arguments[1]), 24);
        return 0;
    }
    // In turn, so that each thread gets the same seed in every run.
    work(NULL);
    join_thread(start_thread(work, NULL));
    pid_t child = fork();
    if (child == 0) {
        keep_some(site_forked, 100000, 100);
        _exit(0);
    }
    reap(child);
    return 0;
}
