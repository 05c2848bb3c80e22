// Holds 512 MiB, of which it writes 16 MiB and only reads another 64. Its tiny blocks take 32 bytes for every 8.
// env: TRACK_SCAN=1
// exit: 0
// expect: site_reserved resident_bytes>=16000000 resident_bytes<=20000000
// expect: site_tiny overhead_bytes>=4800000 overhead_bytes<=4800100
// expect: site_reserved lost_bytes=0 lost_allocations=0 indirect_bytes=0 reachable_bytes=536870912
// expect: site_tiny lost_bytes=0 lost_allocations=0 indirect_bytes=0 reachable_bytes=1600000
#include "case.h"

MALLOC_SITE(site_tiny)
SITE char *site_reserved(size_t size) { char *p = calloc(1, size); KEEP(p); return p; }

static volatile char *volatile reserved;
static void *volatile tiny;

int main(void) {
    reserved = site_reserved(512 << 20);
    for (size_t at = 0; at < 16 << 20; at += 4096) reserved[at] = 1;
    for (size_t at = 64 << 20; at < 128 << 20; at += 4096) CHECK(reserved[at] == 0);
    for (int i = 0; i < 200000; i++) {
        void **block = site_tiny(8);
        *block = tiny;
        tiny = block;
    }
    return 0;
}
