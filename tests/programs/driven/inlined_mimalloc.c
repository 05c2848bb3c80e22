// Has the names, the texts and the shape of mimalloc: an entry point whose slow path is a function of its own.
// With INLINE as `always_inline`, it is what link-time optimisation makes of a C program.
#include "case.h"
#include <sys/mman.h>

__attribute__((used)) static const char *const texts[] = {"mimalloc: warning: ", "show_errors", "max_errors"};

static char empty[1];
static __thread char *next = empty, *end = empty;

FRAME void *_mi_malloc_generic(size_t size) {
    pthread_key_t key;
    pthread_key_create(&key, NULL);
    next = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(next, 1 << 20, MADV_NORMAL);
    end = next + (1 << 20);
    return (next += size) - size;
}

__attribute__((INLINE, used)) static inline void *mi_malloc(size_t size) {
    if (size > (size_t)(end - next)) return _mi_malloc_generic(size);
    return (next += size) - size;
}

FRAME void mi_free(void *block) { memset(block, 0, 40); }

SITE void *site_block(size_t size) { void *p = mi_malloc(size); KEEP(p); return p; }

int main(void) {
    leak(site_block, 200, 512);
    mi_free(site_block(512));
    return 0;
}
