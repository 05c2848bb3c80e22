// A collector's heap: two mappings full of pointers into each other, of which the last holds a block.
#include "case.h"
#include <sys/mman.h>

enum { WORDS = 200000 };

MALLOC_SITE(site_held)

int main(void) {
    void **halves[2];
    for (int i = 0; i < 2; i++) {
        halves[i] = mmap(NULL, WORDS * sizeof(void *), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(halves[i] != MAP_FAILED);
    }
    for (int i = 0; i < 2 * WORDS; i++) halves[i % 2][i / 2] = &halves[rand() % 2][rand() % WORDS];
    halves[1][WORDS - 2] = halves[1][WORDS - 1] = site_held(100);
    KEEP(halves[1]);
    return 0;
}
