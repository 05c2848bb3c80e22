// The answers in the process follow splits, moves, ranges and reallocs. It is C++, strict, and linked without PIE.
// build: -fno-pie -no-pie -Wall -Wextra -Wpedantic -Werror
// env: TRACK_LOOKUP=1
// exit: 0
// report: --heap cells
// expect: site_cell allocations=2 leaked_bytes=130
// stack: site_cell < main
#include "case.h"
#include <track.h>

MALLOC_SITE(site_store)
HEAP_SITE(site_cell)

static bool holds(const void *p, const void *start, size_t size) {
    track_block block;
    return track_find(p, &block) && block.start == start && block.size == size;
}

static bool is_live(track_heap heap, uint64_t blocks, uint64_t bytes) {
    track_counts live;
    track_live(heap, &live);
    return live.blocks == blocks && live.bytes == bytes;
}

int main() {
    track_counts before, after, live;
    track_thread_allocated(&before);
    track_live(TRACK_MALLOC, &live);
    char *store = static_cast<char *>(site_store(1000));
    churn(site_store, 3, 10);
    track_thread_allocated(&after);
    track_heap cells = track_heap_create("cells", TRACK_GC);
    if (!track_is_active()) {
        CHECK(cells == 0 && after.blocks == 0 && is_live(TRACK_MALLOC, 0, 0) && !holds(store, store, 1000));
        return 0;
    }
    CHECK(after.blocks - before.blocks == 4 && after.bytes - before.bytes == 1030);
    CHECK(is_live(TRACK_MALLOC, live.blocks + 1, live.bytes + 1000));

    site_cell(cells, store, 100);
    site_cell(cells, store + 200, 100);
    track_block block;
    CHECK(track_find(store + 1, &block) && block.heap == cells && block.depth >= 2 && *block.name == 0);
    CHECK(reinterpret_cast<uintptr_t>(block.stack[0]) - reinterpret_cast<uintptr_t>(site_cell) < 200);
    track_split(cells, store, 100, 40);
    CHECK(holds(store + 39, store, 40) && holds(store + 40, store + 40, 60) && holds(store + 100, store, 1000));
    track_free_range(cells, store + 90, 130);
    CHECK(holds(store + 89, store + 40, 50) && holds(store + 220, store + 220, 80) && is_live(cells, 3, 170));
    track_name(cells, store, "moved");
    track_move(cells, store, store + 40, 50);
    CHECK(track_find(store + 89, &block) && strcmp(block.name, "moved") == 0 && is_live(cells, 2, 130));

    void *small = site_store(8);
    volatile size_t too_much = PTRDIFF_MAX;
    CHECK(!realloc(small, too_much) && is_live(TRACK_MALLOC, live.blocks + 2, live.bytes + 1008));
    return 0;
}
