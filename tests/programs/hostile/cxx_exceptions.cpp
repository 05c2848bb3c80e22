// Threads throw through frames whose destructors allocate, and longjmp over others.
// Frames vanish without returning, so a remembered stack no longer matches the real one.
// exit: 0
// expect: site_unwinding allocations=15000 leaked_bytes=0
// expect: site_caught allocations=3000 leaked_bytes=30000
// expect: site_jumped allocations=3000 leaked_bytes=60000
// stack: site_unwinding < dive < work
// stack: site_caught < work
// stack: site_jumped < work
#include "case.h"
#include <csetjmp>
#include <stdexcept>

MALLOC_SITE(site_unwinding)
MALLOC_SITE(site_caught)
MALLOC_SITE(site_jumped)

struct Guard {
    ~Guard() { churn(site_unwinding, 1, 8); }
};

FRAME void dive(int levels) {
    Guard guard;
    if (levels == 1) throw std::runtime_error("a message too long for a short string");
    dive(levels - 1);
}

FRAME void dive_and_jump(int levels, jmp_buf to) {
    KEEP(malloc(1));
    if (levels > 1) dive_and_jump(levels - 1, to);
    if (levels == 1) longjmp(to, 1);
    KEEP(to);
}

FRAME void *work(void *unused) {
    for (volatile int i = 0; i < 1000; i = i + 1) {
        try {
            dive(5);
        } catch (const std::exception &) {
            leak(site_caught, 1, 10);
        }
        jmp_buf back;
        if (setjmp(back) == 0) dive_and_jump(3, back);
        leak(site_jumped, 1, 20);
    }
    return unused;
}

int main() {
    pthread_t a = start_thread(work, nullptr), b = start_thread(work, nullptr);
    work(nullptr);
    join_thread(a);
    join_thread(b);
    puts("all caught");
}
