// A library that makes the kernel answer as gVisor does: mremap fails, and MADV_WIPEONFORK is unknown.
// With REFUSE_ALL_ADVICE set, all of madvise is. It is in force before the recorder starts, and no hook sees it come.
// build: -shared -fPIC
#include "case.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

__attribute__((constructor)) static void refuse(void) {
    const unsigned unknown = SECCOMP_RET_ERRNO | EINVAL;
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mremap, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EFAULT),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_madvise, 1, 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JEQ, MADV_WIPEONFORK, 0, 1),
        BPF_STMT(BPF_RET, unknown),
        BPF_STMT(BPF_RET, getenv("REFUSE_ALL_ADVICE") ? unknown : SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    long result = SYS_seccomp;
    __asm__ volatile("syscall" : "+a"(result) : "D"(SECCOMP_SET_MODE_FILTER), "S"(0), "d"(&program) : "rcx", "r11", "memory");
    CHECK(result == 0);
}
