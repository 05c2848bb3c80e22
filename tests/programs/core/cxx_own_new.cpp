// Replaces only operator new(size_t) and operator delete(void *), and puts a header before each block.
// The other forms reach malloc through them at another address, and each block must still count once.
// build: -std=c++17 -fsized-deallocation
// exit: 0
// expect: site_single allocations=21 leaked_allocations=1
// expect: site_array allocations=21 leaked_allocations=1
// expect: site_nothrow allocations=21 leaked_allocations=1
// quiet: unmatched_frees
#include "case.h"
#include <new>

enum { HEADER = 16 };

__attribute__((noipa)) void *operator new(size_t size) {
    char *block = static_cast<char *>(malloc(HEADER + size));
    strcpy(block, "own");
    return block + HEADER;
}

__attribute__((noipa)) void operator delete(void *p) noexcept {
    char *block = static_cast<char *>(p) - HEADER;
    CHECK(strcmp(block, "own") == 0);
    free(block);
}

SITE void *site_single() { void *p = operator new(40); KEEP(p); return p; }
SITE void *site_array() { void *p = operator new[](150); KEEP(p); return p; }
SITE void *site_nothrow() { void *p = operator new(260, std::nothrow); KEEP(p); return p; }

int main() {
    CHECK(site_single() && site_array() && site_nothrow());
    for (int i = 0; i < 10; i++) {
        operator delete(site_single());
        operator delete(site_single(), 40);
        operator delete[](site_array());
        operator delete[](site_array(), 150);
        operator delete(site_nothrow(), std::nothrow);
        operator delete(site_nothrow());
    }
    puts("every block had its header");
}
