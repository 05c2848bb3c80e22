// Leaves threads in every state at its exit. Only those that ended and were never joined are leaks.
#include "case.h"
#include <dirent.h>

enum { COUNT = 40 };

static void *end(void *unused) { return NULL; }
static void *stay(void *unused) { for (;;) pause(); }

static pthread_t start(void *(*body)(void *), int state) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 17);
    pthread_attr_setdetachstate(&attributes, state);
    pthread_t thread;
    CHECK(pthread_create(&thread, &attributes, body, NULL) == 0);
    return thread;
}

static int count_tasks(void) {
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;
    while (readdir(tasks)) count++;
    closedir(tasks);
    return count;
}

SITE void site_running(void) { KEEP(start(stay, PTHREAD_CREATE_JOINABLE)); }
SITE void site_unjoined(void) { KEEP(start(end, PTHREAD_CREATE_JOINABLE)); }
SITE void site_detached(void) { KEEP(start(end, PTHREAD_CREATE_DETACHED)); }

SITE void site_joined(void) {
    pthread_t threads[COUNT];
    for (int i = 0; i < COUNT; i++) threads[i] = start(end, PTHREAD_CREATE_JOINABLE);
    for (int i = 0; i < COUNT; i++) join_thread(threads[i]);
}

int main(void) {
    for (int i = 0; i < COUNT; i++) site_running();
    int staying = count_tasks();
    for (int i = 0; i < COUNT; i++) site_unjoined();
    site_joined();
    for (int i = 0; i < COUNT; i++) site_detached();
    while (count_tasks() > staying) usleep(1000);
}
