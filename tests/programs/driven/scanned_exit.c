// Exits in the awkward state that its argument names. It loses nothing.
#include "case.h"
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>

MALLOC_SITE(site_held)

static ucontext_t coroutine;

static void leave(int unused) { _exit(0); }

static void start_coroutine(void) { setcontext(&coroutine); }

static void raise_signal(void) { raise(SIGUSR1); }

FRAME void hold_during(void (*step)(void)) {
    void *volatile block = site_held(777);
    step();
    free(block);
}

// The frame that holds the block lies below the stack on which the program ends.
FRAME void exit_on_local_stack(int in_handler) {
    char room[64 << 10];
    stack_t stack = {.ss_sp = room, .ss_size = sizeof room};
    if (in_handler) {
        CHECK(sigaltstack(&stack, NULL) == 0);
        CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = leave, .sa_flags = SA_ONSTACK}, NULL) == 0);
    } else {
        CHECK(getcontext(&coroutine) == 0);
        coroutine.uc_stack = stack;
        makecontext(&coroutine, (void (*)(void))leave, 1, 0);
    }
    memset(&stack, 0, sizeof stack);
    KEEP(&stack);
    hold_during(in_handler ? raise_signal : start_coroutine);
}

static void map_without_touching(void) {
    int file = memfd_create("cached", 0);
    static char filling[1 << 16];
    for (int i = 0; i < 1024; i++) CHECK(write(file, filling, sizeof filling) == sizeof filling);
    CHECK(mmap(NULL, 64 << 20, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) != MAP_FAILED);
}

static int bell[2];
static pthread_t other;
static volatile pid_t other_id;
static volatile int is_rung;

static void *sleep_until_rung(void *unused) {
    other_id = gettid();
    CHECK(syscall(SYS_poll, &(struct pollfd){.fd = bell[0], .events = POLLIN}, 1L, 1000000L) == 1);
    return NULL;
}

static void *spin_until_rung(void *unused) {
    other_id = gettid();
    while (!is_rung) {}
    return NULL;
}

static long now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static long exit_began_ms;

// Runs as the streams are flushed, which is after the scan.
static ssize_t wake_other(void *unused, const char *text, size_t length) {
    is_rung = 1;
    CHECK(write(bell[1], "", 1) == 1);
    join_thread(other);
    dprintf(1, "%ld\n", now_ms() - exit_began_ms);
    return length;
}

static int is_in_poll(pid_t thread) {
    char path[64], call[32] = "";
    snprintf(path, sizeof path, "/proc/self/task/%d/syscall", thread);
    int file = open(path, O_RDONLY);
    CHECK(read(file, call, sizeof call - 1) > 0 && close(file) == 0);
    return atoi(call) == SYS_poll;
}

static void leave_thread(int is_busy) {
    CHECK(pipe(bell) == 0);
    other = start_thread(is_busy ? spin_until_rung : sleep_until_rung, NULL);
    while (!other_id || !(is_busy || is_in_poll(other_id))) usleep(100);
    fputc('.', fopencookie(NULL, "w", (cookie_io_functions_t){.write = wake_other}));
    exit_began_ms = now_ms();
}

static void *serve_faults(void *faults) {
    struct uffd_msg message;
    while (read((long)faults, &message, sizeof message) > 0) {}
    return NULL;
}

// From here on a fork waits until the new thread has heard of it.
static void watch_forks(void) {
    long faults = syscall(SYS_userfaultfd, 0);
    if (ioctl(faults, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API, .features = UFFD_FEATURE_EVENT_FORK}) != 0) {
        puts("refused");
        return;
    }
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct uffdio_register watched = {.range = {(long)page, 4096}, .mode = UFFDIO_REGISTER_MODE_MISSING};
    CHECK(ioctl(faults, UFFDIO_REGISTER, &watched) == 0);
    start_thread(serve_faults, (void *)faults);
}

int main(int count, char **arguments) {
    CHECK(count == 2);
    if (strcmp(arguments[1], "handler") == 0) exit_on_local_stack(1);
    if (strcmp(arguments[1], "coroutine") == 0) exit_on_local_stack(0);
    if (strcmp(arguments[1], "mapping") == 0) map_without_touching();
    if (strcmp(arguments[1], "sleeper") == 0) leave_thread(0);
    if (strcmp(arguments[1], "spinner") == 0) leave_thread(1);
    if (strcmp(arguments[1], "userfaultfd") == 0) watch_forks();
    return 0;
}
