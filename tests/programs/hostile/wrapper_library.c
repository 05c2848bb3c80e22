// Runs with another preloaded library that wraps malloc and looks up the next one lazily.
// It must still see every call, and the call that it passes on must not be counted again.
// preload: ./libwrapper_library.lib.so
// exit: 0
// expect: site_wrapped allocations=1002 allocated_bytes=778554 leaked_bytes=777
// stack: site_wrapped < main
// quiet: unmatched_frees
#include "case.h"

SITE void *site_wrapped(size_t size) { void *p = calloc(1, size); KEEP(p); return p; }

int main(void) {
    churn(site_wrapped, 1001, 777);
    leak(site_wrapped, 1, 777);
    return 0;
}
