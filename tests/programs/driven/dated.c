// Holds blocks for 30 ms each, for over a second. Its argument adds a `flood` of events at the start, a `large` block in
// each turn, or a brief `spike` of the heap.
#include "case.h"
#include <track.h>

MALLOC_SITE(site_held)
MALLOC_SITE(site_other)
HEAP_SITE(site_flood)

static void flood(void) {
    static char cell;
    track_heap heap = track_heap_create("flood", TRACK_ARENA);
    for (int turn = 0; turn < 200000; turn++) {
        site_flood(heap, &cell, 1);
        track_free(heap, &cell);
    }
}

// Its pages stay resident, under the block that is left.
static void spike(void) {
    static void *blocks[300];
    for (int each = 0; each < 300; each++) blocks[each] = memset(site_other(100000), 1, 100000);
    CHECK(site_other(100000));
    for (int each = 0; each < 300; each++) free(blocks[each]);
}

int main(int count, char **arguments) {
    const char *extra = count > 1 ? arguments[1] : "";
    if (!strcmp(extra, "flood")) flood();
    for (int turn = 0; turn < 40; turn++) {
        void *block = site_held(100000);
        if (!strcmp(extra, "large")) free(site_other(20 << 20));
        if (!strcmp(extra, "spike") && turn == 30) spike();
        usleep(30000);
        free(block);
    }
}
