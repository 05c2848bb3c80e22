// An arena that is emptied after each request. malloc sees one block; the `request` heap shows what is in it.
//
//     cc -O2 -g -Ipreload/include examples/arena.c -o arena
//     tracker run -- ./arena
//     tracker report trace.gz --heap request --skip arena_alloc
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <track.h>

struct arena {
    char *store;
    size_t size, used, most_used, blocks;
    track_heap heap;
};

static struct arena arena_new(const char *name, size_t size) {
    struct arena arena = {.store = malloc(size), .size = size, .heap = track_heap_create(name, TRACK_ARENA)};
    if (!arena.store) abort();
    return arena;
}

static void *arena_alloc(struct arena *arena, size_t size) {
    if (size > arena->size - arena->used) abort();
    void *block = arena->store + arena->used;
    arena->used += size;
    arena->blocks++;
    if (arena->used > arena->most_used) arena->most_used = arena->used;
    track_alloc(arena->heap, block, size);
    return block;
}

// Gives back the end of the newest block.
static void arena_shrink(struct arena *arena, char *block, size_t old_size, size_t new_size) {
    track_split(arena->heap, block, old_size, new_size);
    track_free(arena->heap, block + new_size);
    arena->used -= old_size - new_size;
}

static void arena_reset(struct arena *arena) {
    track_free_all(arena->heap);
    arena->used = 0;
}

static void arena_delete(struct arena *arena) {
    track_heap_destroy(arena->heap);
    free(arena->store);
}

static void read_body(struct arena *arena, int request) {
    enum { LONGEST = 4096 };
    char *body = arena_alloc(arena, LONGEST);
    track_name(arena->heap, body, "body");
    arena_shrink(arena, body, LONGEST, snprintf(body, LONGEST, "request %d", request) + 1);
}

static void build_rows(struct arena *arena, int rows) {
    for (int row = 0; row < rows; row++) memset(arena_alloc(arena, 96), 0, 96);
}

int main(void) {
    struct arena arena = arena_new("request", 1 << 20);
    for (int request = 0; request < 100; request++) {
        read_body(&arena, request);
        build_rows(&arena, request * 37 % 500);
        arena_reset(&arena);
    }
    printf("%zu blocks, at most %zu bytes\n", arena.blocks, arena.most_used);
    arena_delete(&arena);
    return 0;
}
