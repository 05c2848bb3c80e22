#include "case.h"

alignas(16) static char pool[64];

void *operator new(size_t) { return pool; }

FRAME int uses_its_pool(void) {
    void *block = operator new(8);
    asm volatile("" : "+r"(block));
    return block == pool;
}
