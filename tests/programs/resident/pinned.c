// Frees a large working set, but keeps a small record that was allocated among every 15 of its blocks.
// The 1.8 MiB of records pin 192 MiB.
// env: TRACK_SCAN=1
// exit: 0
// expect: site_record pinned_bytes>=185000000
// expect: site_request pinned_bytes=0
// expect: site_record lost_bytes=0 lost_allocations=0 indirect_bytes=0 reachable_bytes=1920000
// expect: site_request lost_bytes=0 lost_allocations=0 indirect_bytes=0 reachable_bytes=0
#include "case.h"

MALLOC_SITE(site_request)
MALLOC_SITE(site_record)

static void *volatile records;

static void *push(void *head, site_fn site, size_t size) {
    void **block = memset(site(size), 1, size);
    *block = head;
    return block;
}

int main(void) {
    void *requests = NULL;
    for (int i = 0; i < 60000; i++) {
        for (int j = 0; j < 15; j++) requests = push(requests, site_request, 216);
        records = push(records, site_record, 32);
    }
    while (requests) {
        void *next = *(void **)requests;
        free(requests);
        requests = next;
    }
    return 0;
}
