// Leaks from the malloc that it is linked with. Each argument is a step:
// `load FILE` and `isolate FILE` run a copy of this code by dlopen and dlmopen, `wait` waits for a signal, and `fork` goes on
// in a child.
#include "case.h"
#include <dlfcn.h>
#ifdef ANNOTATED
#include <track.h>
#endif

SITE void *site_block(size_t size) {
    void *p = malloc(size);
#ifdef ANNOTATED
    track_alloc(TRACK_MALLOC, p, size);
#endif
    KEEP(p);
    return p;
}

FRAME void work(void) { leak(site_block, 200, 500); }

static void run(void *library) {
    CHECK(library);
    ((void (*)(void))dlsym(library, "work"))();
}

int main(int count, char **steps) {
    for (int i = 1; i < count; i++) {
        if (strcmp(steps[i], "load") == 0) {
            run(dlopen(steps[++i], RTLD_NOW));
        } else if (strcmp(steps[i], "isolate") == 0) {
            run(dlmopen(LM_ID_NEWLM, steps[++i], RTLD_NOW));
        } else if (strcmp(steps[i], "wait") == 0) {
            dprintf(1, "waiting\n");
            pause();
        } else if (strcmp(steps[i], "fork") == 0) {
            pid_t child = fork();
            if (child != 0) return reap(child), 0;
        }
    }
    work();
    return 0;
}
