// Makes reading the time-stamp counter fatal, which its child inherits.
// env: TRACK_ORDER=clock
// exit: 0
// expect: site_trapped allocations=200000
#include "case.h"
#include <sys/prctl.h>

MALLOC_SITE(site_trapped)

int main(void) {
    CHECK(prctl(PR_SET_TSC, PR_TSC_SIGSEGV) == 0);
    pid_t child = fork();
    churn(site_trapped, 100000, 16);
    if (child != 0) reap(child);
    return 0;
}
