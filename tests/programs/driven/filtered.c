// Installs a seccomp filter, and then does what its first argument says:
//   roam             under a filter that allows all, leads the recorder down its usual and its rare paths
//   kill N           under one that kills system call N, allocates and exits
//   kill N PROGRAM   under the same, runs PROGRAM
//   fork N           does as `kill N` in a child that was forked past the handlers
#include "case.h"
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

MALLOC_SITE(site_filtered)

static void kill_for(unsigned number) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, number, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) == 0);
}

static void *work(void *unused) {
    prctl(PR_SET_NAME, "worker");
    churn(site_filtered, 200, 16);
    return unused;
}

static void in_child(void (*body)(void)) {
    pid_t child = fork();
    if (child == 0) {
        body();
        exit(0);
    }
    reap(child);
}

static void work_and_fail_to_exec(void) {
    work(NULL);
    execl("/missing", "missing", NULL);
    execl("./maps", "maps", NULL);
}

static void stop_the_parent(void) {
    for (int i = 0; i < 5; i++) {
        usleep(5000);
        kill(getppid(), SIGSTOP);
        usleep(5000);
        kill(getppid(), SIGCONT);
    }
}

static void fork_as_nobody(void) {
    if (getuid() == 0) CHECK(setuid(65534) == 0);
    in_child(work_and_fail_to_exec);
}

static void lose_the_trace(void) {
    CHECK(unlink("trace.gz") == 0);
    work(NULL);
}

static void roam(void) {
    // The test tells the recorder's calls from the program's by their addresses.
    CHECK(system("cat /proc/$PPID/maps >maps") == 0);
    kill_for(9999);
    for (int i = 0; i < 2; i++) join_thread(start_thread(work, NULL));
    CHECK(unshare(0) == 0);
    in_child(work_and_fail_to_exec);
    in_child(stop_the_parent);
    in_child(fork_as_nobody);
    in_child(lose_the_trace);
}

int main(int argc, char **argv) {
    KEEP(malloc(1));
    if (strcmp(argv[1], "roam") == 0) {
        roam();
        return 0;
    }
    pid_t child = strcmp(argv[1], "fork") == 0 ? syscall(SYS_fork) : 0;
    if (child != 0) {
        reap(child);
        return 0;
    }
    kill_for(atoi(argv[2]));
    if (argc > 3) CHECK(execv(argv[3], argv + 3) == 0);
    churn(site_filtered, 100, 16);
    _exit(0);
}
