// Loads ./libplugin.so while another thread allocates, and calls its `run` on a new thread and in a forked child.
// exit: 0
#include "case.h"
#include <dlfcn.h>

static int is_done;

MALLOC_SITE(site_busy)

static void *stay_busy(void *unused) {
    while (!__atomic_load_n(&is_done, __ATOMIC_RELAXED)) churn(site_busy, 1, 24), usleep(100);
    return unused;
}

static void *call(void *run) {
    ((void (*)(void))run)();
    return NULL;
}

int main(void) {
    pthread_t busy = start_thread(stay_busy, NULL);
    void *plugin = dlopen("./libplugin.so", RTLD_NOW);
    CHECK(plugin);
    join_thread(start_thread(call, dlsym(plugin, "run")));
    __atomic_store_n(&is_done, 1, __ATOMIC_RELAXED);
    join_thread(busy);
    pid_t child = fork();
    if (child == 0) exit(call(dlsym(plugin, "run")) != NULL);
    reap(child);
    return 0;
}
