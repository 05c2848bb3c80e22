// Joins a child's user and mount namespaces, where it may.
// Like unshare, setns refuses a process that has a second thread or shares its file-system state.
// exit: 0
// expect: site_joined allocations=50001 leaked_bytes=20
#include "case.h"
#include <fcntl.h>
#include <sched.h>
#include <signal.h>

MALLOC_SITE(site_joined)

static void join(pid_t child, const char *kind) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/ns/%s", child, kind);
    allowed("setns", setns(open(path, O_RDONLY), 0));
}

int main(void) {
    pid_t child = fork();
    if (child == 0) {
        allowed("new user and mount namespaces", unshare(CLONE_NEWUSER | CLONE_NEWNS));
        raise(SIGSTOP);
        exit(0);
    }
    CHECK(waitpid(child, NULL, WUNTRACED) == child);
    churn(site_joined, 25000, 20);
    join(child, "user");
    join(child, "mnt");
    CHECK(kill(child, SIGCONT) == 0);
    reap(child);
    churn(site_joined, 25000, 20);
    leak(site_joined, 1, 20);
    return 0;
}
