// Every way to get the calls wrong. None harms the program or the figures of the calls that are right.
// env: TRACK_LOOKUP=1
// exit: 0
// expect: site_ordinary allocations=1 leaked_bytes=70
// warns: heap_misuse
// report: --heap good
// expect: site_good leaked_bytes=100
#include "case.h"
#include <track.h>

MALLOC_SITE(site_ordinary)
HEAP_SITE(site_good)

int main(void) {
    char *p = site_ordinary(70), *far = (char *)UINTPTR_MAX - 8;
    track_heap good = track_heap_create("good", TRACK_ARENA), gone = track_heap_create("gone", TRACK_GC);
    site_good(good, p, 100);
    track_heap_destroy(gone);
    track_heap_destroy(track_heap_create(NULL, (enum track_kind)9));

    track_heap bad[] = {0, gone, 12345, UINT32_MAX, track_heap_create("abused", TRACK_PAGES)};
    for (int i = 0; i < 5; i++) {
        track_alloc(bad[i], p, 10);
        track_alloc(bad[i], p + 5, 10);
        track_alloc(bad[i], far, SIZE_MAX);
        track_split(bad[i], p, 10, 20);
        track_split(bad[i], far, 0, SIZE_MAX - 1);
        track_unallocated(bad[i], p + 64, p, 0);
        track_unallocated(bad[i], NULL, far, 1);
        track_move(bad[i], p + 1, far, SIZE_MAX);
        track_name(bad[i], p, NULL);
        track_free(bad[i], p);
        track_free(bad[i], p);
        track_free_range(bad[i], far, SIZE_MAX);
        track_free_all(bad[i]);
        track_live(bad[i], NULL);
        track_heap_destroy(bad[i]);
    }
    track_free_all(TRACK_MALLOC);
    track_heap_destroy(TRACK_MALLOC);
    track_mark(NULL);
    track_transfer(far, SIZE_MAX, (enum track_direction)7);
    track_thread_allocated(NULL);
    CHECK(track_find(p, NULL) == track_is_active());
    return 0;
}
