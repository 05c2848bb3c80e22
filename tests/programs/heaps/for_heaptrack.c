// Calls heaptrack's weak functions. Its first block has the address of the malloc block behind it.
// exit: 0
// expect: site_backing allocations=1 leaked_bytes=1000
// report: --heap heaptrack
// expect: site_pool allocations=3 allocated_bytes=110 leaked_bytes=80 leaked_allocations=1
// quiet: heap_misuse
#include "case.h"

__attribute__((weak)) void heaptrack_malloc(void *, size_t), heaptrack_realloc(void *, size_t, void *), heaptrack_free(void *);

MALLOC_SITE(site_backing)

SITE void site_pool(char *store) {
    heaptrack_malloc(store, 10);
    heaptrack_malloc(store + 100, 20);
    heaptrack_realloc(store, 80, store + 200);
    heaptrack_realloc(store + 200, 5000, NULL);
    heaptrack_free(store + 100);
    heaptrack_free(NULL);
}

int main(void) {
    char *store = site_backing(1000);
    if (heaptrack_malloc) site_pool(store);
    return 0;
}
