#include <stddef.h>
#include <track.h>

void *__libc_malloc(size_t);

void *malloc(size_t size) {
    static track_heap spans;
    void *block = __libc_malloc(size);
    if (size == 100000) {
        if (!spans) spans = track_heap_create("spans", TRACK_PAGES);
        track_alloc(spans, block, 102400);
    }
    return block;
}
