// Holds 4 MiB, then does what each letter on its input says. It is a scripted child: see tests/src/scripted_child.rs.
#include "case.h"
#include <track.h>

MALLOC_SITE(site_steady)
MALLOC_SITE(site_leak)
MALLOC_SITE(site_churn)
MALLOC_SITE(site_child)
MALLOC_SITE(site_spike)

FRAME void spike(void) {
    free(realloc(site_spike(3 << 20), 2 << 20));
    KEEP(0);
}

int main(void) {
    static char arena[4096];
    leak(site_steady, 4, 1 << 20);
    track_alloc(track_heap_create("odd\033]0;taken\007\033[31m<b>;#", TRACK_ARENA), arena, sizeof arena);
    for (int step = 0;; step++) {
        // dprintf would allocate.
        char line[64], order;
        CHECK(write(STDOUT_FILENO, line, snprintf(line, sizeof line, "step %d in %d.\n", step, getpid())) > 0);
        if (read(STDIN_FILENO, &order, 1) != 1 || order == 'q') return 0;
        if (order == 'l') leak(site_leak, 100, 1024);
        if (order == 'c') churn(site_churn, 5000, 32);
        if (order == 's') spike();
        if (order == 'w') usleep(30000);
        if (order == '[' || order == ']') track_mark((char[]){order, 0});
        if (order == 'x') track_free(track_heap_create("misused", TRACK_ARENA), arena);
        if (order == 'f') {
            if (fork() == 0) {
                leak(site_child, 3, 2048);
                _exit(0);
            }
            wait(NULL);
        }
    }
}
