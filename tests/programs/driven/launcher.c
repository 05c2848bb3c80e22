// Starts a child for each command of one letter, and answers with the command's number and its pid.
#include "case.h"
#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

MALLOC_SITE(site_child)
MALLOC_SITE(site_worker)

// A child has the variables that it was given, and no others.
static int be_child(const char *preload) {
    CHECK(strcmp(getenv("LD_PRELOAD") ?: "none", preload) == 0);
    for (char **entry = environ; *entry; entry++) CHECK(strncmp(*entry, "TRACK_", 6) != 0);
    leak(site_child, 1, 1000);
    return 0;
}

static void exec_child(char way) {
    char *words[] = {"app", "none", NULL}, *none[] = {NULL}, *own[] = {"LD_PRELOAD=libm.so.6", NULL};
    switch (way) {
    case 'a': execve("app", words, none); break;
    case 'b': execv("./app", words); break;
    case 'c': execvp("app", words); break;
    case 'd': execvpe("app", words, none); break;
    case 'e': execl("app", "app", "none", NULL); break;
    case 'f': execlp("app", "app", "none", NULL); break;
    case 'g': execle("app", "app", "libm.so.6", NULL, own); break;
    case 'h': fexecve(open("app", O_RDONLY | O_CLOEXEC), words, environ); break;
    case 'i': syscall(SYS_execve, "app", words, environ); break;
    case 'j': syscall(SYS_execveat, open(".", O_RDONLY), "app", words, environ, 0); break;
    case 'k': execv("script", words); break;
    case 'o': execv("other", words); break;
    }
    CHECK(!"the exec worked");
}

static struct { int requests, answers; } workers[8];
static int worker_count;

// A worker allocates once for each byte that it reads, and then answers.
static void start_worker(int leaves_root) {
    int requests[2], answers[2];
    char byte = 0;
    CHECK(pipe(requests) == 0 && pipe(answers) == 0);
    if (fork() == 0) {
        close(requests[1]);
        if (leaves_root && getuid() == 0) CHECK(setuid(65534) == 0);
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
        while (write(answers[1], &byte, 1) == 1 && read(requests[0], &byte, 1) == 1) leak(site_worker, 1, 500);
        _exit(0);
    }
    CHECK(read(answers[0], &byte, 1) == 1);
    workers[worker_count].requests = requests[1];
    workers[worker_count++].answers = answers[0];
}

static void use_workers(void) {
    for (int i = 0; i < worker_count; i++) {
        char byte = 0;
        CHECK(write(workers[i].requests, &byte, 1) == 1 && read(workers[i].answers, &byte, 1) == 1);
    }
}

static long inline_call(long number, void *a, void *b, void *c) {
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
    return number;
}

// Starts a program as Go does. It runs until this one ends.
static void start_past_libc(void) {
    char *words[] = {"cat", NULL}, byte = 0;
    int input[2], output[2];
    CHECK(pipe2(input, O_CLOEXEC) == 0 && pipe2(output, O_CLOEXEC) == 0);
    if (inline_call(SYS_fork, NULL, NULL, NULL) == 0) {
        dup2(input[0], 0), dup2(output[1], 1);
        inline_call(SYS_execve, "/bin/cat", words, environ);
        _exit(1);
    }
    CHECK(write(input[1], &byte, 1) == 1 && read(output[0], &byte, 1) == 1);
}

static void obey(char command) {
    char *words[] = {"app", "none", NULL};
    pid_t child;
    switch (command) {
    case 'q': return;
    case 'w': case 'u': return start_worker(command == 'u');
    case 'z': return start_past_libc();
    case 'r': return use_workers();
    case 'y': CHECK(system("./app none") == 0); return;
    case 's': CHECK(posix_spawn(&child, "app", NULL, NULL, words, environ) == 0); break;
    case 'p': CHECK(posix_spawnp(&child, "app", NULL, NULL, words, environ) == 0); break;
    case 'v': if ((child = vfork()) == 0) exec_child('b'); break;
    default: if ((child = fork()) == 0) exec_child(command);
    }
    reap(child);
}

int main(int argc, char **argv) {
    if (argc > 1) return be_child(argv[1]);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    CHECK(setenv("PATH", "/nowhere:.:/usr/bin:/bin", 1) == 0);
    char command = 0;
    for (int step = 0; command != 'q'; step++) {
        dprintf(1, "step %d in %d.\n", step, getpid());
        CHECK(read(0, &command, 1) == 1);
        obey(command);
    }
    return 0;
}
