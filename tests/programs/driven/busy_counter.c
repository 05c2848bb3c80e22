// Allocates on three threads in each of N processes until it is killed. After each call it adds one
// to that thread's count of allocations or of frees, in the file `counts`, which outlives it.
#include "case.h"
#include <fcntl.h>
#include <sys/mman.h>

enum { THREADS = 3, HELD = 64 };
struct counts { volatile uint64_t allocations, frees; };

MALLOC_SITE(site_counted)

static void *work(void *own) {
    struct counts *counts = own;
    void *held[HELD] = {0};
    for (unsigned i = 0;; i++) {
        if (held[i % HELD]) {
            free(held[i % HELD]);
            counts->frees++;
        }
        held[i % HELD] = site_counted(16 + i % 7 * 200);
        counts->allocations++;
    }
    return NULL;
}

int main(int argc, char **argv) {
    int processes = argc > 1 ? atoi(argv[1]) : 1, file = open("counts", O_RDWR | O_CREAT | O_TRUNC, 0600);
    size_t size = processes * THREADS * sizeof(struct counts);
    CHECK(file >= 0 && ftruncate(file, size) == 0);
    struct counts *counts = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CHECK(counts != MAP_FAILED);
    int self = processes - 1;
    while (self > 0 && fork() != 0) self--;
    alarm(150);
    for (int i = 1; i < THREADS; i++) start_thread(work, &counts[self * THREADS + i]);
    work(&counts[self * THREADS]);
}
