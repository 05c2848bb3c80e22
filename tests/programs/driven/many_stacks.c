// Takes a count and a depth. Leaks 16 bytes from each of so many stacks, beneath so many more frames, and 1 MiB from one.
#include "case.h"

MALLOC_SITE(site_light)
MALLOC_SITE(site_heavy)

// Each bit of the number picks one of two calls.
FRAME void branch(int number, int bits) {
    if (bits == 0) {
        leak(site_light, 1, 16);
    } else if (number & 1) {
        branch(number >> 1, bits - 1);
        KEEP(1);
    } else {
        branch(number >> 1, bits - 1);
        KEEP(2);
    }
}

FRAME void descend(int depth, int count) {
    if (depth > 0) descend(depth - 1, count);
    for (int number = 0; depth == 0 && number < count; number++) branch(number, 20);
    KEEP(0);
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    descend(atoi(argv[2]), atoi(argv[1]));
    leak(site_heavy, 1, 1 << 20);
    return 0;
}
