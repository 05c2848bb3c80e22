// Replaces only operator new(size_t) and operator delete(void *), with a pool of its own. The runtime
// builds the other forms on those two, so a hook that goes straight to malloc or free corrupts the heap.
// One end of a block's life may pass a hook and the other not, which must not look like a leak.
// build: -std=c++17 -fsized-deallocation
// exit: 0
// expect: site_single leaked_bytes=0
// expect: site_array leaked_bytes=0
// expect: site_nothrow leaked_bytes=0
// quiet: unmatched_frees
#include "case.h"
#include <new>

alignas(16) static char pool[1 << 16];
static size_t used;
static int made, returned;

__attribute__((noipa)) void *operator new(size_t size) {
    void *p = pool + used;
    used += (size + 16) & ~size_t{15};
    CHECK(used <= sizeof pool);
    made++;
    return p;
}

__attribute__((noipa)) void operator delete(void *p) noexcept {
    CHECK(p >= pool && p < pool + used);
    returned++;
}

SITE void *site_single() { void *p = operator new(40); KEEP(p); return p; }
SITE void *site_array() { void *p = operator new[](50); KEEP(p); return p; }
SITE void *site_nothrow() { void *p = operator new(60, std::nothrow); KEEP(p); return p; }

int main() {
    for (int i = 0; i < 10; i++) {
        operator delete(site_single());
        operator delete(site_single(), 40);
        operator delete[](site_array());
        operator delete[](site_array(), 50);
        operator delete(site_nothrow());
        operator delete(site_nothrow(), std::nothrow);
    }
    CHECK(made == 60 && returned == 60);
    puts("the pool served every form");
}
