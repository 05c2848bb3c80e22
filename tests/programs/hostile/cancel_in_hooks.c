// Threads are cancelled in the calls that the library wraps and that are cancellation points. Each must unwind through
// the hook to its own handler.
// build: -fexceptions
// exit: 0
// expect: site_cleanup allocations=7 leaked_bytes=210
#include "case.h"
#include <fcntl.h>

enum { CALLS = 7 };

MALLOC_SITE(site_cleanup)

static void clean_up(void *unused) { leak(site_cleanup, 1, 30); KEEP(unused); }

static void *work(void *call) {
    siginfo_t info;
    pthread_cleanup_push(clean_up, NULL);
    pthread_cancel(pthread_self());
    switch ((long)call) {
    case 0: wait(NULL); break;
    case 1: waitpid(-1, NULL, 0); break;
    case 2: waitid(P_ALL, 0, &info, WEXITED); break;
    case 3: open("/dev/null", O_RDONLY); break;
    case 4: open64("/dev/null", O_RDONLY); break;
    case 5: openat(AT_FDCWD, "/dev/null", O_RDONLY); break;
    case 6: close(-1); break;
    }
    pthread_cleanup_pop(0);
    return NULL;
}

int main(void) {
    for (long call = 0; call < CALLS; call++) CHECK(join_thread(start_thread(work, (void *)call)) == PTHREAD_CANCELED);
    return 0;
}
