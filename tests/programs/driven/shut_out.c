// Takes from itself, in the way that its argument names, what a profiler needs in order to write.
// Then it, a child or a new image makes 100,000 allocations, and prints "done".
#include "case.h"
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

MALLOC_SITE(site_shut_out)

static void work(void) {
    churn(site_shut_out, 100000, 16);
    CHECK(write(STDOUT_FILENO, "done\n", 5) == 5);
}

static void work_in(pid_t child) {
    if (child == 0) {
        work();
        _exit(0);
    }
    reap(child);
}

static void limit(int resource, rlim_t most) { CHECK(setrlimit(resource, &(struct rlimit){most, most}) == 0); }

static void allow_only_write_brk_and_exit(void) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_write, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_brk, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_exit_group, 1, 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    KEEP(malloc(1));
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){sizeof filter / sizeof *filter, filter}) == 0);
}

int main(int argc, char **argv) {
#define WAY(name) (argc > 1 && strcmp(argv[1], name) == 0)
    if (WAY("fork_without_descriptors")) {
        limit(RLIMIT_NOFILE, 0);
        work_in(fork());
    } else if (WAY("setuid_without_descriptors")) {
        limit(RLIMIT_NOFILE, 16);
        while (open("/dev/null", O_RDONLY) >= 0) {}
        drop_root();
        work();
    } else if (WAY("setuid_without_threads")) {
        limit(RLIMIT_NPROC, 0);
        drop_root();
        work();
    } else if (WAY("setuid_in_a_pid_namespace")) {
        allowed("a new pid namespace", unshare(CLONE_NEWPID | (getuid() ? CLONE_NEWUSER : 0)));
        drop_root();
        work_in(fork());
    } else if (WAY("raw_fork_after_setuid")) {
        drop_root();
        work_in(_Fork());
    } else if (WAY("system_after_setuid")) {
        drop_root();
        CHECK(system("./app") == 0);
    } else if (WAY("system_without_environment")) {
        CHECK(clearenv() == 0 && system("./app") == 0);
    } else if (WAY("allow_list")) {
        allow_only_write_brk_and_exit();
        work();
    } else if (WAY("exec_after_setuid")) {
        drop_root();
        CHECK(execl("./app", "./app", NULL) == 0);
    } else if (WAY("strict_seccomp")) {
        // From here on any system call but read, write and exit kills the thread.
        KEEP(malloc(1));
        allowed("strict seccomp", prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
        work();
        syscall(SYS_exit, 0);
    } else {
        CHECK(argc == 1);
        work();
    }
    return 0;
}
