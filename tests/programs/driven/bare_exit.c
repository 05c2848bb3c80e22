// Leaks 10 blocks and ends past every hook, as a Go program does: by `exit_group`, or with `kill` by a signal.
// With `children` it has a child end by `exit_group` for each way of waiting, and then one by a signal.
#include "case.h"
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>

MALLOC_SITE(site_kept)

static void end(int killed) {
    leak(site_kept, 10, 100);
    if (killed) raise(SIGKILL);
    __asm__ volatile("syscall" : : "a"(SYS_exit_group), "D"(0));
}

static pid_t child(int killed) {
    pid_t pid = fork();
    if (pid == 0) end(killed);
    return pid;
}

static void *wait_for_ever(void *pid) { return (void *)(long)waitpid(*(pid_t *)pid, NULL, 0); }

// Waiting is a cancellation point, and the thread must unwind through the hook.
static void cancel_a_wait(void) {
    pid_t sleeper = fork();
    if (sleeper == 0) pause();
    pthread_t waiter = start_thread(wait_for_ever, &sleeper);
    pthread_cancel(waiter);
    CHECK(join_thread(waiter) == PTHREAD_CANCELED);
    CHECK(kill(sleeper, SIGKILL) == 0 && wait(NULL) == sleeper);
}

int main(int argc, char **argv) {
    const char *way = argc > 1 ? argv[1] : "";
    if (strcmp(way, "cancel") == 0) return cancel_a_wait(), 0;
    if (strcmp(way, "children") != 0) end(strcmp(way, "kill") == 0);
    siginfo_t info;
    int status;
    reap(child(0));
    CHECK(child(0) > 0 && wait(NULL) > 0);
    CHECK(child(0) > 0 && wait3(&status, 0, NULL) > 0 && status == 0);
    CHECK(wait4(child(0), NULL, 0, NULL) > 0);
    CHECK(waitid(P_PID, child(0), &info, WEXITED) == 0 && info.si_code == CLD_EXITED);
    CHECK(syscall(SYS_wait4, child(0), NULL, 0, NULL) > 0);
    CHECK(waitpid(child(1), &status, 0) > 0 && WTERMSIG(status) == SIGKILL);
    CHECK(wait(NULL) == -1 && errno == ECHILD);
    return 0;
}
