// Does what its argument names until SIGUSR1 comes: things that a careless attach would break.
#include "case.h"
#include <atomic>
#include <link.h>
#include <printf.h>
#include <signal.h>
#include <sys/prctl.h>
#include <x86intrin.h>

MALLOC_SITE(site_child)

// So many slots make an attach take its time over this module, during which children are forked.
__asm__(".pushsection .data\n .balign 8\n .rept 100000\n .quad puts\n .endr\n .popsection");

static std::atomic<bool> done, told, inside, released;

static void await(std::atomic<bool> &flag) {
    while (!flag && !done) usleep(1000);
}

// Starts a thread that leaves the signals to the first one.
static pthread_t start_beside(void *(*body)(void *)) {
    sigset_t all, mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    pthread_t thread = start_thread(body, nullptr);
    pthread_sigmask(SIG_SETMASK, &mask, nullptr);
    return thread;
}

// Each child needs the loader's list of modules, and the allocator.
static void *fork_children(void *) {
    for (await(told); !done;) {
        pid_t child = fork();
        if (child == 0) {
            dl_iterate_phdr([](dl_phdr_info *, size_t, void *) { return 0; }, nullptr);
            churn(site_child, 3, 100);
            _exit(0);
        }
        reap(child);
    }
    return nullptr;
}

// Spends nine tenths of its time in a call of the C library that ends with an exception.
static void throw_through_the_c_library() {
    auto fail = [](FILE *, const printf_info *, const void *const *) -> int { throw 7; };
    CHECK(register_printf_specifier('W', fail, [](const printf_info *, size_t, int *, int *) { return 0; }) == 0);
    int (*volatile print)(char *, size_t, const char *, ...) = snprintf;
    while (!done) {
        unsigned long start = __rdtsc();
        try {
            print(nullptr, 0, "%*d%W", 1000000, 1);
            CHECK(!"it was thrown");
        } catch (int) {
        }
        for (unsigned long end = __rdtsc(); __rdtsc() - end < (end - start) / 10;) {}
    }
}

// Holds the loader's list of modules until the first thread has gone on.
static void *wait_in_callback(void *) {
    dl_iterate_phdr([](dl_phdr_info *, size_t, void *) { return inside = true, await(released), 1; }, nullptr);
    return nullptr;
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    signal(SIGUSR1, [](int) { done = true; });
    signal(SIGUSR2, [](int) { told = true; });
    if (strcmp(argv[1], "throw") == 0) {
        dprintf(1, "ready\n");
        throw_through_the_c_library();
        return 0;
    }
    bool forks = strcmp(argv[1], "fork") == 0;
    pthread_t beside = start_beside(forks ? fork_children : wait_in_callback);
    if (!forks) await(inside);
    dprintf(1, "ready\n");
    await(told);
    usleep(100000);
    released = true;
    await(done);
    join_thread(beside);
    return 0;
}
