// Threads allocate heavily with a cancellation pending, from their first call on. No allocator is a
// cancellation point, so each must get to the end, and then unwind through a handler that allocates.
// exit: 0
// expect: site_pending allocations=400000 leaked_bytes=0
// expect: site_cleanup allocations=4 leaked_bytes=120
// stack: site_cleanup < clean_up
#include "case.h"
#include <sys/mman.h>

enum { THREADS = 4 };

MALLOC_SITE(site_pending)
MALLOC_SITE(site_cleanup)

FRAME void clean_up(void *unused) { leak(site_cleanup, 1, 30); KEEP(unused); }

static void *work(void *finished) {
    pthread_cleanup_push(clean_up, NULL);
    pthread_cancel(pthread_self());
    churn(site_pending, 100000, 16);
    CHECK(munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096) == 0);
    CHECK(execl("./no such program", "none", NULL) == -1);
    *(int *)finished = 1;
    pthread_testcancel();
    pthread_cleanup_pop(0);
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    int finished[THREADS] = {0};
    for (int i = 0; i < THREADS; i++) threads[i] = start_thread(work, &finished[i]);
    for (int i = 0; i < THREADS; i++) CHECK(join_thread(threads[i]) == PTHREAD_CANCELED && finished[i]);

    // Nor are fork and _exit.
    pthread_cancel(pthread_self());
    pid_t child = fork();
    if (child == 0) _exit(7);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    int status;
    CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 7);
    puts("cancelled where they asked to be");
    return 0;
}
