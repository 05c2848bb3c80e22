// A wrapper that calls the allocator in two places, one in two layers, and functions that size their own blocks.
#include "case.h"

#define OWN __attribute__((noipa))
void *volatile kept;

OWN void *must_get(size_t size, int zeroed) {
    void *block = zeroed ? calloc(1, size) : malloc(size);
    if (!block) abort();
    return block;
}

OWN void *raw_alloc(size_t size) {
    char *block = malloc(size + 8);
    return block + 8;
}

OWN void *counted_alloc(size_t size) { return kept = raw_alloc(size); }

OWN void *next_node(void) { return kept = malloc(4000); }

#ifndef STRIPPED
OWN void *matrix_new(size_t side) { return kept = malloc(side * side); }
#else
#define matrix_new(side)
#endif

#define CALLER(name, size) \
    OWN void name(void) { \
        kept = must_get(size, size == 8000); \
        counted_alloc(size); \
        next_node(); \
        matrix_new(size / 100); \
        kept = 0; \
    }
CALLER(first, 1000)
CALLER(second, 2000)
CALLER(third, 3000)
CALLER(fourth, 4000)
CALLER(fifth, 5000)
CALLER(sixth, 6000)
CALLER(seventh, 7000)
CALLER(eighth, 8000)

int main(void) {
    void (*const callers[])(void) = {first, second, third, fourth, fifth, sixth, seventh, eighth};
    for (int call = 0; call < 80; call++) callers[call % 8]();
}
