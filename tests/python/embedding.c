// Loads the libpython that its argument names, runs it twice, unloads it, and allocates on two threads throughout.
#include "case.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

MALLOC_SITE(site_host)

static atomic_int done;

static void *allocate(void *unused) {
    while (!done) {
        churn(site_host, 10, 24);
        usleep(1000);
    }
    return unused;
}

int main(int count, char **arguments) {
    pthread_t thread;
    pthread_create(&thread, NULL, allocate, NULL);
    void *python = dlopen(arguments[count - 1], RTLD_NOW | RTLD_GLOBAL);
    if (!python) return 2;
    void (*initialize)(void) = dlsym(python, "Py_Initialize"), (*finalize)(void) = dlsym(python, "Py_Finalize");
    int (*run)(const char *) = dlsym(python, "PyRun_SimpleString");
    for (int round = 0; round < 2; round++) {
        initialize();
        if (run("import itertools, mmap, threading\n"
                "def site_script():\n"
                "    mmap.mmap(-1, 3_000_000)\n"
                "    for _ in itertools.repeat(0, 1100): bytes(200)\n"
                "thread = threading.Thread(target=site_script); thread.start(); thread.join()\n"))
            return 3;
        finalize();
    }
    dlclose(python);
    leak(site_host, 1, 5000);
    done = 1;
    return pthread_join(thread, NULL);
}
