// An allocator that a signal handler may enter or jump out of at any instruction, unlike the C library's.
// A case links it as a library, so that whatever then goes wrong is the profiler's fault.
#include "case.h"
#include <signal.h>

static _Alignas(4096) char arena[1 << 30];
static size_t used;

// If not 0, the next call raises this signal before it does anything.
int raise_in_allocator;

static void enter(void) {
    int number = __atomic_exchange_n(&raise_in_allocator, 0, __ATOMIC_RELAXED);
    if (number) raise(number);
}

static void *take(size_t size) {
    enter();
    if (size > sizeof arena) return NULL;
    size_t start = __atomic_fetch_add(&used, 16 + ((size + 15) & ~(size_t)15), __ATOMIC_RELAXED);
    CHECK(start + 16 + size <= sizeof arena);
    memcpy(arena + start, &size, sizeof size);
    return arena + start + 16;
}

void *malloc(size_t size) { return take(size); }
void *calloc(size_t count, size_t size) { return take(count * size); }
void free(void *p) { if (p) enter(); }

void *realloc(void *old, size_t size) {
    void *p = take(size);
    size_t old_size = 0;
    if (old) memcpy(&old_size, (char *)old - 16, sizeof old_size);
    return p && old ? memcpy(p, old, old_size < size ? old_size : size) : p;
}
