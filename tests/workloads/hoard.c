// Holds many small blocks at once, for measuring a reader's memory.
// usage: hoard BLOCKS
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    long count = argc == 2 ? atol(argv[1]) : 0;
    if (count < 1) {
        fputs("usage: hoard BLOCKS\n", stderr);
        return 2;
    }
    void **newest = NULL;
    for (long i = 0; i < count; i++) {
        void **block = malloc(8 + i % 5 * 8);
        if (!block) abort();
        *block = newest;
        newest = block;
    }
    printf("%d\n", newest != NULL);
}
