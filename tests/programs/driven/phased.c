// Runs in one of three ways, for tests that ask the web page and the command line the same questions.
//   family      three processes with their own marks, peaks and lifetimes
//   growing     a working set and a leak from one site, and a child that leaks nothing
//   sized N M   N more rounds of malloc, and M of mmap
#include "case.h"
#include <string.h>
#include <sys/mman.h>
#include <track.h>

MALLOC_SITE(site_shared)
MALLOC_SITE(site_spike)
MALLOC_SITE(site_between)
MALLOC_SITE(site_steady)

SITE void *site_grown(void *block, size_t size) {
    block = realloc(block, size);
    KEEP(block);
    return block;
}

SITE void *site_mapped(size_t size) {
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    return pages;
}

#define CALLER(name) \
    FRAME void *name(size_t size) { \
        void *block = site_shared(size); \
        KEEP(block); \
        return block; \
    }

CALLER(via_working_set)
CALLER(via_leak)

FRAME void shuffle(unsigned seed, int rounds) {
    void *held[16] = {0}, *buffer = NULL;
    for (int round = 0; round < rounds; round++) {
        int slot = rand_r(&seed) % 16;
        free(held[slot]);
        held[slot] = (slot % 3 ? via_working_set : via_leak)(100 + rand_r(&seed) % 5000);
        buffer = site_grown(buffer, 100 + rand_r(&seed) % 3000);
        churn(site_steady, 3, 40);
        char *pages = site_mapped(4096 * (2 + slot));
        munmap(pages + 4096, 4096 * (slot % 2 ? 1 : 1 + slot));
        if (round == rounds / 2) free(site_spike(20000 * rounds));
        usleep(2000);
    }
}

FRAME pid_t start_child(unsigned seed, int rounds) {
    pid_t child = fork();
    if (child != 0) return child;
    shuffle(seed, rounds);
    track_mark("child");
    shuffle(seed + 1, 5);
    _exit(0);
}

FRAME void family(void) {
    pid_t brief = start_child(1, 10);
    shuffle(3, 20);
    pid_t large = start_child(5, 40);
    track_mark("before");
    void *between = site_between(500000);
    track_mark("after");
    free(between);
    reap(brief);
    reap(large);
    shuffle(7, 15);
    track_mark("after");
}

FRAME void growing(void) {
    pid_t child = fork();
    void *held[32];
    for (int slot = 0; slot < 32; slot++) held[slot] = via_working_set(200000);
    for (int round = 0; round < 150; round++) {
        free(held[round % 32]);
        held[round % 32] = via_working_set(200000);
        if (child != 0) via_leak(4000);
        usleep(10000);
    }
    if (child == 0) _exit(0);
    reap(child);
}

FRAME void sized(int more, int mapped) {
    leak(site_steady, 44, 100000);
    for (int round = 0; round < 1 + 5 * more; round++) via_leak(100000);
    for (int round = 0; round < 1 + 2 * more; round++) via_working_set(100000);
    for (int round = 0; round < 1 + mapped; round++) site_mapped(1 << 20);
}

int main(int argc, char **argv) {
    CHECK(argc > 1);
    if (strcmp(argv[1], "family") == 0) family();
    if (strcmp(argv[1], "growing") == 0) growing();
    if (strcmp(argv[1], "sized") == 0) sized(atoi(argv[2]), atoi(argv[3]));
    return 0;
}
