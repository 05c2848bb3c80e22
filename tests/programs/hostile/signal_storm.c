// Two fast timers interrupt three allocating threads and each other, and the handlers allocate too.
// A call from a handler that lands inside a hook is the program's own, and must be counted.
// build: -L. -lsignal_storm.lib
// exit: 0
// expect: site_in_handler allocations=6000 leaked_bytes=72000
// expect: site_steady allocations=300000 leaked_bytes=0
// stack: site_in_handler < on_timer
// stack: site_steady < work
// quiet: unmatched_frees
#include "case.h"
#include <signal.h>
#include <time.h>

enum { SIGNALS = 3000 };
static int handled;

MALLOC_SITE(site_in_handler)
MALLOC_SITE(site_steady)
MALLOC_SITE(site_waiting)

FRAME void on_timer(int number) {
    if (__atomic_fetch_add(&handled, 1, __ATOMIC_RELAXED) >= SIGNALS) return;
    churn(site_in_handler, 1, 24);
    leak(site_in_handler, 1, 24);
    KEEP(number);
}

FRAME void *work(void *unused) {
    for (int i = 0; i < 100000; i++) {
        *(volatile int *)&errno = EDOM;
        churn(site_steady, 1, 8);
        CHECK(*(volatile int *)&errno == EDOM);
    }
    for (int i = 0; __atomic_load_n(&handled, __ATOMIC_RELAXED) < SIGNALS; i++) churn(site_waiting, i < 300000, 8);
    return unused;
}

static timer_t start_timer(int number, long nanoseconds) {
    timer_t timer;
    sigaction(number, &(struct sigaction){.sa_handler = on_timer}, NULL);
    CHECK(timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = number}, &timer) == 0);
    CHECK(timer_settime(timer, 0, &(struct itimerspec){{0, nanoseconds}, {0, nanoseconds}}, NULL) == 0);
    return timer;
}

int main(void) {
    pthread_t a = start_thread(work, NULL), b = start_thread(work, NULL);
    timer_t first = start_timer(SIGUSR1, 100000), second = start_timer(SIGUSR2, 130000);
    work(NULL);
    timer_delete(first);
    timer_delete(second);
    join_thread(a);
    join_thread(b);
    puts("weathered");
    return 0;
}
