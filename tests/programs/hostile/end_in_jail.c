// Shuts itself into an empty folder, where it may, and forks a child that leaves by the bare exit system call.
// A background thread there cannot ask /proc whether it is the last one.
// exit: 0
// expect: site_last allocations=10 leaked_bytes=1000
#include "case.h"
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>

MALLOC_SITE(site_last)

static pid_t child;

static void give_up(int number) { kill(child, SIGKILL); KEEP(number); }

int main(void) {
    char jail[] = "jail-XXXXXX";
    CHECK(mkdtemp(jail));
    if (getuid() != 0) unshare(CLONE_NEWUSER);
    allowed("chroot", chroot(jail));
    child = fork();
    if (child == 0) {
        leak(site_last, 10, 100);
        syscall(SYS_exit, 0);
    }
    signal(SIGALRM, give_up);
    alarm(10);
    reap(child);
    return 0;
}
