// Names three threads after their first allocations, each in its own way. Then it overwrites its arguments with a
// title, as redis does, and forks. With `wait` it only sets the title, and waits for SIGUSR1.
#include "case.h"
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

MALLOC_SITE(site_named)
MALLOC_SITE(site_child)

static void *take_name(void *name) {
    churn(site_named, 1, 1);
    if (strcmp(name, "by-pthread") == 0) pthread_setname_np(pthread_self(), name);
    if (strcmp(name, "by-prctl, and cut") == 0) prctl(PR_SET_NAME, name);
    if (strcmp(name, "by-syscall") == 0) syscall(SYS_prctl, PR_SET_NAME, name);
    leak(site_named, 1, 777);
    return NULL;
}

static void leave(int signal) { _exit(0); }

int main(int argc, char **argv) {
    int waits = strcmp(argv[1], "wait") == 0;
    char *end = argv[argc - 1] + strlen(argv[argc - 1]);
    strncpy(argv[0], "saver unix:/tmp/r.sock", end - argv[0]);
    if (waits) {
        signal(SIGUSR1, leave);
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
        dprintf(1, "ready\n");
        for (;;) usleep(1000);
    }
    join_thread(start_thread(take_name, "by-pthread"));
    join_thread(start_thread(take_name, "by-prctl, and cut"));
    join_thread(start_thread(take_name, "by-syscall"));
    pid_t child = fork();
    if (child == 0) leak(site_child, 1, 5), exit(0);
    reap(child);
    return 0;
}
