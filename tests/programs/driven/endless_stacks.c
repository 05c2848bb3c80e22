// Leaves itself 24 MiB of address space, allocates from ever new stacks, and then needs half of that space.
#include "case.h"
#include <sys/resource.h>

static uint64_t path;

FRAME void descend(int depth);
FRAME void left(int depth) { descend(depth - 1); KEEP(depth); }
FRAME void right(int depth) { descend(depth - 1); KEEP(depth + 1); }

MALLOC_SITE(site_leaf)

FRAME void descend(int depth) {
    if (depth == 0) free(site_leaf(16));
    else (path >> depth & 1 ? left : right)(depth);
    KEEP(depth);
}

int main(void) {
    size_t pages;
    FILE *statm = fopen("/proc/self/statm", "r");
    CHECK(fscanf(statm, "%zu", &pages) == 1);
    rlim_t most = pages * getpagesize() + (24 << 20);
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){most, most}) == 0);
    for (int i = 0; i < 300000; i++) {
        path = (path + 1) * 0x9e3779b97f4a7c15;
        descend(40);
    }
    CHECK(site_leaf(12 << 20));
    return 0;
}
