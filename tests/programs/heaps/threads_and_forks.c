// Threads create, fill and destroy heaps while the process forks. Each child uses a heap and a block from its parent.
// env: TRACK_LOOKUP=1
// exit: 0
// quiet: heap_misuse
// quiet: unmatched_frees
// report: --heap shared
// expect: site_child allocations=20 leaked_bytes=600
// expect: site_parent allocations=1 leaked_bytes=50
// report: --heap own
// expect: site_thread allocations=6000 allocated_bytes=96000 leaked_bytes=0
#include "case.h"
#include <track.h>

HEAP_SITE(site_parent)
HEAP_SITE(site_child)
HEAP_SITE(site_thread)

static void *work(void *unused) {
    char space[160];
    for (int round = 0; round < 200; round++) {
        track_heap own = track_heap_create("own", TRACK_ARENA);
        for (int i = 0; i < 10; i++) site_thread(own, space + i * 16, 16);
        track_heap_destroy(own);
    }
    return unused;
}

int main(void) {
    static char space[100];
    track_heap shared = track_heap_create("shared", TRACK_GC);
    site_parent(shared, space, 50);
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) threads[i] = start_thread(work, NULL);
    for (int i = 0; i < 20; i++) {
        pid_t child = fork();
        if (child == 0) {
            CHECK(track_find(space + 49, NULL) == track_is_active());
            track_free(shared, space);
            site_child(shared, space + 50, 30);
            _exit(0);
        }
        reap(child);
    }
    for (int i = 0; i < 3; i++) join_thread(threads[i]);
    return 0;
}
