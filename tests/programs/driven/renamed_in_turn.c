// Threads that follow each other on one stack. Thread N is named after its first allocation, and then leaks N KiB.
#include "case.h"
#include <sched.h>
#include <sys/prctl.h>

MALLOC_SITE(site_named)

static void *work(void *argument) {
    long number = (long)argument;
    char name[16];
    snprintf(name, sizeof name, "turn-%d", (int)number);
    churn(site_named, 1, 8);
    CHECK((number % 2 ? prctl(PR_SET_NAME, name) : pthread_setname_np(pthread_self(), name)) == 0);
    leak(site_named, 1, number << 10);
    // With descriptors of its own to close, the thread outlasts its join.
    if (unshare(CLONE_FILES) == 0)
        for (int i = 0; i < 200 && pipe((int[2]){0}) == 0; i++) {}
    return NULL;
}

int main(void) {
    for (long number = 1; number <= 100; number++) join_thread(start_thread(work, (void *)number));
    return 0;
}
