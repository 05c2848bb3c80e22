// Registers unwind tables for generated code, and throws through it. libgcc sorts such tables on
// first use and calls malloc under its lock to do so: a hook that unwinds with libgcc deadlocks.
// exit: 0
// expect: site_under_jit allocations=50 leaked_bytes=2000
// expect: site_afterwards allocations=50 leaked_bytes=3000
// stack: site_under_jit < allocate_and_throw
// stack: site_afterwards < main
#include "case.h"
#include <sys/mman.h>

extern "C" void __register_frame(void *), __deregister_frame(void *);

MALLOC_SITE(site_under_jit)
MALLOC_SITE(site_afterwards)

// push %rax; call *%rdi; pop %rax; ret
static const unsigned char code[] = {0x50, 0xff, 0xd7, 0x58, 0xc3};

enum { FDE_START = 32 };
alignas(8) static unsigned char table[] = {
    // CIE with absolute addresses: the CFA is rsp+8, and the return address lies below it.
    20, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, 16, 1, 0, 0x0c, 7, 8, 0x90, 1, 0, 0,
    // FDE: after the push, the CFA is rsp+16.
    28, 0, 0, 0, 28, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, sizeof code, 0, 0, 0, 0, 0, 0, 0, 0, 0x41, 0x0e, 16, 0, 0, 0, 0,
    0, 0, 0, 0,
};

FRAME void allocate_and_throw() {
    leak(site_under_jit, 1, 40);
    throw 1;
}

int main() {
    int caught = 0;
    for (int i = 0; i < 50; i++) {
        void *page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(page != MAP_FAILED);
        memcpy(page, code, sizeof code);
        CHECK(mprotect(page, 4096, PROT_READ | PROT_EXEC) == 0);
        memcpy(table + FDE_START, &page, sizeof page);
        __register_frame(table);
        try {
            reinterpret_cast<void (*)(void (*)())>(page)(allocate_and_throw);
        } catch (int) {
            caught++;
        }
        __deregister_frame(table);
        munmap(page, 4096);
        leak(site_afterwards, 1, 60);
    }
    printf("caught %d\n", caught);
}
