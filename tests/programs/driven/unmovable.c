// Has a stand-in for mimalloc whose `mi_free` loops into its own first bytes. It prints whether `mi_malloc` was changed.
// exit: 0
#include "case.h"
#include <sys/mman.h>

__thread char heap[2048] = {1};

FRAME void *_mi_malloc_generic(size_t size) { madvise(NULL, 0, 0); return heap + size; }
FRAME void *mi_malloc(size_t size) { void *p = _mi_malloc_generic(size); KEEP(p); return p; }

void mi_free(void *);
__asm__(".text\n.type mi_free, @function\nmi_free: mov $3, %al\n1: dec %al\njnz 1b\nret\n.size mi_free, . - mi_free");

int main(void) {
    mi_free(mi_malloc(8));
    printf("%d\n", *(volatile unsigned char *)mi_malloc == 0xe9);
    return 0;
}
