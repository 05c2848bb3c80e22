// Traps every floating-point exception, even an inexact result, while its allocations are sampled.
// build: -lm
// env: TRACK_SAMPLE=1.3KiB
// exit: 0
// expect: site_trapped allocations>=1
#include "case.h"
#include <fenv.h>

MALLOC_SITE(site_trapped)

int main(void) {
    CHECK(fetestexcept(FE_ALL_EXCEPT) == 0);
    feenableexcept(FE_ALL_EXCEPT);
    churn(site_trapped, 10000, 100);
    CHECK(fetestexcept(FE_ALL_EXCEPT) == 0);
    return 0;
}
