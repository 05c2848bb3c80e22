// Switches stacks in assembly whose unwind table does not say so, as older coroutine libraries do.
// The table then points past the new stack, at memory that is readable at first and later is not.
// exit: 0
// expect: site_switched allocations=404 leaked_bytes=64
// stack: site_switched < on_other_stack
#include "case.h"
#include <sys/mman.h>

enum { STACK = 65536 };

MALLOC_SITE(site_switched)

FRAME void on_other_stack(void) {
    churn(site_switched, 100, 16);
    leak(site_switched, 1, 16);
}

void call_on(void (*body)(void), void *stack_top);
__asm__(".text\n"
        "call_on:\n"
        "  .cfi_startproc\n"
        "  push %rbx\n"
        "  .cfi_def_cfa_offset 16\n"
        "  mov %rsp, %rbx\n"
        "  mov %rsi, %rsp\n"
        "  call *%rdi\n"
        "  mov %rbx, %rsp\n"
        "  pop %rbx\n"
        "  ret\n"
        "  .cfi_endproc\n");

int main(void) {
    for (int unmap = 0; unmap < 2; unmap++) {
        char *area = mmap(NULL, 2 * STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(area != MAP_FAILED);
        call_on(on_other_stack, area + STACK);
        CHECK((unmap ? munmap(area + STACK, STACK) : mprotect(area + STACK, STACK, PROT_NONE)) == 0);
        call_on(on_other_stack, area + STACK);
    }
    puts("no fault");
    return 0;
}
