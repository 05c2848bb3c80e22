// Allocates 10 blocks after a sleep, under a filter that refuses `close_range` and `unshare`, as old container
// runtimes do. With `threadless` the filter refuses `clone` too.
#include "case.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

MALLOC_SITE(site_late)

#define REFUSE(call) BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM)

int main(int argc, char **argv) {
    if (argc > 1) {
        int threadless = strcmp(argv[1], "threadless") == 0;
        struct sock_filter rules[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
            REFUSE(SYS_close_range),
            REFUSE(SYS_unshare),
            REFUSE(threadless ? SYS_clone : SYS_unshare),
            BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
        };
        CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
        CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){sizeof rules / sizeof *rules, rules}) == 0);
        CHECK(setenv("LD_PRELOAD", argv[2], 1) == 0);
        return execl(argv[0], argv[0], NULL);
    }
    KEEP(malloc(1));
    usleep(500000);
    leak(site_late, 10, 100);
    return 0;
}
