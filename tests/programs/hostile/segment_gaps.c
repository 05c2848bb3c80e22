// An executable with gaps between its segments, for which the loader describes one segment at a time.
// build: -Wl,-z,max-page-size=0x200000
// exit: 0
// expect: site_gapped allocations=10 leaked_bytes=1000
// stack: site_gapped < main
#include "case.h"

MALLOC_SITE(site_gapped)

int main(void) {
    leak(site_gapped, 10, 100);
    return 0;
}
