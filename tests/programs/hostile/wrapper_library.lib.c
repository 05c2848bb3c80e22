// Counts the calls of one size. Its calloc goes through the global malloc, and so through any hook again.
#include "case.h"
#include <dlfcn.h>

static int seen;

__attribute__((noipa)) void *malloc(size_t size) {
    static site_fn next;
    if (!next) next = (site_fn)dlsym(RTLD_NEXT, "malloc");
    seen += size == 777;
    return next(size);
}

void *calloc(size_t count, size_t size) {
    void *p = malloc(count * size);
    KEEP(p);
    return p ? memset(p, 0, count * size) : NULL;
}

__attribute__((destructor)) static void sum_up(void) { dprintf(1, "the wrapper saw %d calls\n", seen); }
