// Runs with another preloaded library whose free looks up the next one on first use, with no guard against re-entry.
// A look-up that has failed before leaves a message for that dlsym to free, and then it never ends.
// preload: ./libunguarded_free.lib.so
// exit: 0
// expect: site_block allocations=11 leaked_bytes=100
#include "case.h"

MALLOC_SITE(site_block)

int main(void) {
    churn(site_block, 10, 24);
    leak(site_block, 1, 100);
    return 0;
}
