// glibc's obstack, annotated from outside: objects in a heap of their own, and the chunks behind them in malloc's.
// exit: 0
// expect: site_chunk allocations>=10 leaked_bytes>=12000
// report: --heap obstack
// expect: site_object allocations=1000 allocated_bytes=48000 peak_bytes=48000 leaked_bytes=12000 leaked_allocations=250
// expect: site_grown allocations=1 allocated_bytes=5000 leaked_bytes=5000
// quiet: heap_misuse
#include "case.h"
#include <obstack.h>
#include <track.h>

#define obstack_chunk_alloc site_chunk
#define obstack_chunk_free free

MALLOC_SITE(site_chunk)

static struct obstack stack;
static track_heap heap;

SITE void *site_object(size_t size) {
    void *object = obstack_alloc(&stack, size);
    track_alloc(heap, object, size);
    return object;
}

SITE void site_grown(int bytes) {
    for (int i = 0; i < bytes; i++) obstack_1grow(&stack, 'x');
    size_t size = obstack_object_size(&stack);
    track_alloc(heap, obstack_finish(&stack), size);
}

// Frees the object and all that came after it, as obstack_free does.
static void free_from(char *object) {
    struct _obstack_chunk *chunk = stack.chunk;
    for (; object < (char *)chunk || object > chunk->limit; chunk = chunk->prev) {
        track_free_range(heap, chunk, chunk->limit - (char *)chunk);
    }
    track_free_range(heap, object, chunk->limit - object);
    obstack_free(&stack, object);
}

int main(void) {
    obstack_init(&stack);
    heap = track_heap_create("obstack", TRACK_ARENA);
    void *objects[1000];
    for (int i = 0; i < 1000; i++) objects[i] = site_object(48);
    free_from(objects[250]);
    site_grown(5000);
    return 0;
}
