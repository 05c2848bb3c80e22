// Leaks through a wrapper, from an inlined function.
#include "case.h"

FRAME void *xmalloc(size_t size) {
    void *p = malloc(size);
    CHECK(p);
    return p;
}

static inline __attribute__((always_inline)) char *make_buffer(size_t size) {
    char *buffer = xmalloc(size);  // inner
    KEEP(buffer);
    return buffer;
}

FRAME void load(void) {
    make_buffer(12345);  // outer
}

int main(void) {
    load();  // main
    return 0;
}
