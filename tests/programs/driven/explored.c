// Has something for every view of the web page, and then obeys commands of one letter.
#include "case.h"
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <track.h>

#define MARKUP "</script><img src=x onerror=alert(1)>"

MALLOC_SITE(site_table)
MALLOC_SITE(site_request)
MALLOC_SITE(site_cache)
MALLOC_SITE(site_scratch)
MALLOC_SITE(site_worker)
MALLOC_SITE(site_child)
MALLOC_SITE(site_more)
MALLOC_SITE(site_leaf)
HEAP_SITE(site_device)

SITE void *site_odd(size_t size);
SITE void *site_piped(size_t size);

static inline __attribute__((always_inline)) void inlined_helper(void) { KEEP(site_cache(3000)); }

FRAME void serve_requests(void) {
    void *held[4] = {0};
    for (int request = 0; request < 40; request++) {
        free(held[request % 4]);
        held[request % 4] = site_request(20000 + 100 * request);
        churn(site_scratch, 50, 64);
        inlined_helper();
        usleep(5000);
    }
    for (int slot = 0; slot < 4; slot++) free(held[slot]);
}

FRAME void *work(void *nothing) {
    prctl(PR_SET_NAME, "<b>worker</b>");
    leak(site_worker, 7, 5000);
    return nothing;
}

FRAME void use_device(void) {
    static char device[8192];
    track_heap heap = track_heap_create("device" MARKUP, TRACK_DEVICE);
    site_device(heap, device, 6000);
    site_device(heap, device + 6000, 1000);
    track_name(heap, device, "weights" MARKUP);
    track_name(heap, device + 6000, "bias");
    track_transfer(device, 6000, TRACK_TO_DEVICE);
    track_transfer(device + 6000, 500, TRACK_TO_HOST);
}

// Makes more distinct stacks than a page has room for.
FRAME void branch(int depth) {
    if (depth == 0) return free(site_leaf(8));
    branch(depth - 1);
    branch(depth - 1);
    KEEP(depth);
}

int main(void) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    char *table = site_table(1 << 20), line[96], command = 0;
    KEEP(site_odd(70000));
    KEEP(site_piped(10));
    use_device();
    pthread_t worker;
    CHECK(pthread_create(&worker, NULL, work, NULL) == 0 && pthread_join(worker, NULL) == 0);
    pid_t child = fork();
    if (child == 0) {
        leak(site_child, 3, 40000);
        usleep(30000);
        _exit(0);
    }
    track_mark("loaded");
    serve_requests();
    track_mark(MARKUP);
    reap(child);
    CHECK(write(1, line, snprintf(line, sizeof line, "table %p\n", (void *)table)) > 0);
    for (int step = 0; command != 'q'; step++) {
        CHECK(write(1, line, snprintf(line, sizeof line, "step %d in %d.\n", step, getpid())) > 0);
        if (read(0, &command, 1) != 1) break;
        if (command == 'm') leak(site_more, 100, 1024);
        if (command == 'b') branch(18);
    }
    free(table);
    return 0;
}

#line 1 "piped.c"
MALLOC_SITE(site_piped)
#line 1 "odd<img src=x onerror=alert(1)>.c"
MALLOC_SITE(site_odd)
