// 4,096 stacks with the same innermost frame and stack pointer, which differ only further out, taken again and again.
// A cache of whole stacks overflows, and must tell every one apart.
// exit: 0
// expect: site_left allocations=204800 allocated_bytes=204800
// expect: site_right allocations=204800 allocated_bytes=409600
#include "case.h"

typedef void step(unsigned path, int levels, size_t size);
FRAME step turn_a, turn_b;

static inline __attribute__((always_inline)) void go_on(unsigned path, int levels, size_t size) {
    if (levels == 0) {
        void *block = malloc(size);
        KEEP(block);
        free(block);
    } else {
        (path & 1 ? turn_a : turn_b)(path >> 1, levels - 1, size);
    }
    KEEP(path);
}

FRAME void turn_a(unsigned path, int levels, size_t size) { go_on(path, levels, size); }
FRAME void turn_b(unsigned path, int levels, size_t size) { go_on(path, levels, size); }
SITE void site_left(unsigned path) { go_on(path, 11, 1); }
SITE void site_right(unsigned path) { go_on(path, 11, 2); }

int main(void) {
    // At first few stacks recur often, and later many recur seldom.
    for (unsigned i = 0; i < 204800; i++) {
        unsigned path = (i * 2654435761u >> 16) % (1 + i / 100);
        site_left(path);
        site_right(path);
    }
    return 0;
}
