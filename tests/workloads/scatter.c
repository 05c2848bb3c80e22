// Builds a large heap, keeps it, and frees it in an order that has nothing to do with how it was allocated.
// usage: scatter BLOCKS
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static uint64_t state = 1;

static size_t below(size_t bound) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 33) % bound;
}

int main(int argc, char **argv) {
    long count = argc == 2 ? atol(argv[1]) : 0;
    if (count < 1) {
        fputs("usage: scatter BLOCKS\n", stderr);
        return 2;
    }
    long **blocks = malloc(count * sizeof *blocks), sum = 0;
    for (long i = 0; i < count; i++) {
        blocks[i] = malloc(16 + 8 * below(12));
        *blocks[i] = i;
    }
    while (count) {
        long **chosen = &blocks[below(count)];
        sum += **chosen;
        free(*chosen);
        *chosen = blocks[--count];
    }
    free(blocks);
    printf("%ld\n", sum);
}
