// Shuts itself into an empty folder, where it may, and then starts a thread and forks.
// From there on neither /proc, the trace nor the program's own file can be opened.
// exit: 0
// expect: site_jailed allocations=150003 leaked_bytes=60
// stack: site_jailed < work
#include "case.h"
#include <sched.h>

MALLOC_SITE(site_jailed)

FRAME void *work(void *unused) {
    churn(site_jailed, 50000, 20);
    leak(site_jailed, 1, 20);
    return unused;
}

int main(void) {
    char jail[] = "jail-XXXXXX";
    CHECK(mkdtemp(jail));
    if (getuid() != 0) unshare(CLONE_NEWUSER);
    if (allowed("chroot", chroot(jail))) CHECK(chdir("/") == 0);
    work(NULL);
    join_thread(start_thread(work, NULL));
    pid_t child = fork();
    if (child == 0) exit(work(NULL) != NULL);
    reap(child);
    return 0;
}
