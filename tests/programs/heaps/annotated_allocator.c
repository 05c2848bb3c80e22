// The allocator beneath the hooks annotates its own pages, from inside malloc.
// preload: ./libannotated_allocator.lib.so
// exit: 0
// expect: site_large allocations=3 allocated_bytes=300000
// report: --heap spans
// expect: site_large allocations=3 allocated_bytes=307200
#include "case.h"

MALLOC_SITE(site_large)

int main(void) {
    leak(site_large, 3, 100000);
    return 0;
}
