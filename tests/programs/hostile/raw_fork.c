// Forks by system call, by clone and by _Fork, none of which runs fork handlers.
// Such a child still has its parent's shared mappings, and must not write into them.
// exit: 0
// expect: site_parent allocations=60003 leaked_bytes=30
// expect: site_child allocations=60003 leaked_bytes=60
// quiet: unmatched_frees
#include "case.h"
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>

static _Alignas(16) char stack[1 << 16];

MALLOC_SITE(site_parent)
MALLOC_SITE(site_child)

static int be_child(void *unused) {
    churn(site_child, 20000, 20);
    leak(site_child, 1, 20);
    return unused != NULL;
}

static int run(void *path) { return execl(path, path, NULL); }

static void race(pid_t child) {
    if (child == 0) _exit(be_child(NULL));
    churn(site_parent, 20000, 10);
    reap(child);
    leak(site_parent, 1, 10);
}

int main(void) {
    KEEP(malloc(1));
    race(syscall(SYS_fork));
    race(clone(be_child, stack + sizeof stack, SIGCHLD, NULL));
    reap(clone(run, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, "/bin/true"));
    race(_Fork());
    puts("four children reaped");
    return 0;
}
