// Does what its argument names until SIGUSR1 comes, and checks that nothing else disturbs it.
#include "case.h"
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <time.h>

MALLOC_SITE(site_busy)

static volatile sig_atomic_t done, queued;
static void finish(int signal) { done = signal; }
static void count(int signal) { queued += signal == SIGRTMIN; }

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

// A sleep that is cut short, or started again, shows in the time that it has left.
static void sleep_once(void) {
    struct timespec left;
    double start = now();
    CHECK(nanosleep(&(struct timespec){1000, 0}, &left) == -1 && errno == EINTR && done);
    dprintf(1, "unaccounted %f\n", now() - start - (1000 - left.tv_sec - left.tv_nsec / 1e9));
}

static void poll_for_whole_times(void) {
    for (double start = now(); poll(NULL, 0, 20) == 0 && !done; start = now()) CHECK(now() - start >= 0.02);
    CHECK(done);
}

#define EACH(step) step(0) step(1) step(2) step(3) step(4) step(5) step(6) step(7) step(8) step(9) step(10) step(11) \
    step(12) step(13) step(14) step(15)
#define LOAD(n) "vmovdqu " #n "*32(%[in]), %%ymm" #n "\n"
#define STORE(n) "vmovdqu %%ymm" #n ", " #n "*32(%[out])\n"
#define TO_RED_ZONE(n) "mov %[in], -8-" #n "*8(%%rsp)\n"
#define FROM_RED_ZONE(n) "mov -8-" #n "*8(%%rsp), %%rax\n xor %[in], %%rax\n or %%rax, %[wrong]\n"
#define CLOBBER(n) "xmm" #n,
#define GENERAL(step) step(rbx) step(rcx) step(rdx) step(rsi) step(rdi) step(r8) step(r9) step(r10) step(r11)
#define SET(r) "lea 1(%%rax), %%" #r "\n mov %%" #r ", %%rax\n"
#define COMPARE(r) "inc %%rax\n xor %%rax, %%" #r "\n or %%" #r ", %[wrong]\n"
#define NAME(r) #r,

// Spins with known values in its registers, its red zone, the direction flag and errno.
static void hold_state(void) {
    static unsigned char in[512], out[512];
    for (int i = 0; i < 512; i++) in[i] = i * 7 + i / 256;
    unsigned long wrong = 0;
    errno = 77;
    __asm__ volatile(EACH(LOAD) EACH(TO_RED_ZONE) "mov %[in], %%rax\n" GENERAL(SET) "std\n"
                     "1: pause\n cmpl $0, %[done]\n je 1b\n"
                     "mov %[in], %%rax\n" GENERAL(COMPARE) EACH(STORE) EACH(FROM_RED_ZONE)
                     "pushf\n pop %%rax\n cld\n not %%rax\n and $0x400, %%rax\n or %%rax, %[wrong]\n"
                     : [wrong] "+&r"(wrong)
                     : [in] "r"(in), [out] "r"(out), [done] "m"(done)
                     : EACH(CLOBBER) GENERAL(NAME) "rax", "memory", "cc");
    CHECK(!wrong && errno == 77 && memcmp(in, out, 512) == 0);
}

static void *load_and_unload(void *unused) {
    while (!done) CHECK(dlclose(dlopen("libm.so.6", RTLD_NOW)) == 0);
    return unused;
}

// A profiled function calls mcount, which keeps the argument registers.
static void call_mcount(void) {
    while (!done) {
        long fourth = 4;
        __asm__ volatile("sub $128, %%rsp\n push %%rbp\n mov %%rsp, %%rbp\n call mcount@PLT\n pop %%rbp\n add $128, %%rsp"
                         : "+c"(fourth) : : "rax", "r10", "r11", "memory", "cc");
        CHECK(fourth == 4);
    }
}

static void stay_in_handler(int signal) {
    dprintf(1, "ready\n");
    while (!done) usleep(1000 + signal);
}

// Stays long enough for every kind of try, none of which may load the library.
static void linger_in_handler(int signal) {
    dprintf(1, "ready\n");
    for (int i = 0; i < 500; i++) usleep(1000 + signal);
    char maps[1 << 14] = "";
    FILE *file = fopen("/proc/self/maps", "r");
    CHECK(fread(maps, 1, sizeof maps - 1, file) && !strstr(maps, "libtrack"));
}

// Has a signal interrupt `sigprocmask`, or else `raise`, which is not known to hold nothing.
static void enter_handler(void (*handler)(int), int flags, int in_sigprocmask) {
    static char alternate[1 << 17];
    CHECK(sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL) == 0);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    if (in_sigprocmask) sigprocmask(SIG_BLOCK, &alarm, NULL);
    raise(SIGALRM);
    CHECK(sigprocmask(SIG_UNBLOCK, &alarm, NULL) == 0);
    while (!done) usleep(1000);
}

static void allow_everything(void) {
    struct sock_filter allow = BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW);
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow}) == 0);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
#define IS(name) (strcmp(argv[1], name) == 0)
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = finish}, NULL);
    sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = count}, NULL);
    sigset_t mask, pending;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR2);
    CHECK(sigprocmask(SIG_SETMASK, &mask, NULL) == 0 && raise(SIGUSR2) == 0);
    if (IS("filtered")) allow_everything();
    if (IS("traced")) CHECK(ptrace(PTRACE_TRACEME, 0, 0, 0) == 0);
    int ends[2];
    CHECK(pipe(ends) == 0);
    if (strncmp(argv[1], "handler", 7) != 0) dprintf(1, "ready\n");

    if (IS("read")) CHECK(read(ends[0], ends, 1) == -1 && errno == EINTR);
    else if (IS("nanosleep")) sleep_once();
    else if (IS("poll")) poll_for_whole_times();
    else if (IS("epoll")) CHECK(epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1) == -1 && errno == EINTR);
    else if (IS("registers")) hold_state();
    else if (IS("malloc")) while (!done) free(site_busy(2000 + rand() % 5000));
    else if (IS("calloc")) for (void *block; !done; free(block)) { KEEP(block = calloc(1, 8 << 20)); }
    else if (IS("mcount")) call_mcount();
    else if (IS("dlopen")) load_and_unload(NULL);
    else if (IS("dlopen_beside")) join_thread(start_thread(load_and_unload, NULL));
    else if (IS("handler")) enter_handler(stay_in_handler, 0, 1);
    else if (IS("handler_on_alternate_stack")) enter_handler(linger_in_handler, SA_ONSTACK, 1);
    else if (IS("handler_in_other_call")) enter_handler(linger_in_handler, 0, 0);
    else while (!done) usleep(1000);

    CHECK(done && sigprocmask(SIG_BLOCK, NULL, &pending) == 0 && memcmp(&mask, &pending, 8) == 0);
    CHECK(sigpending(&pending) == 0 && sigismember(&pending, SIGUSR2));
    dprintf(1, "queued %d\n", queued);
    return 0;
}
