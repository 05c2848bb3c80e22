// Threads that allocate, hand blocks over, map, load and fork, and check all they get, until a byte of input comes.
// build: -Wl,-z,now,-z,relro
#include "case.h"
#include <dlfcn.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>

MALLOC_SITE(site_busy)

enum { WORKERS = 3, SHELF = 256 };
static _Atomic(size_t *) shelf[SHELF];
static atomic_int done;

static void check_and_free(size_t *block) {
    for (size_t i = 0; block && i < block[0]; i++) CHECK(block[i] == block[0]);
    free(block);
}

static void *exchange_blocks(void *lasting) {
    unsigned seed = (uintptr_t)lasting;
    for (unsigned round = 0; lasting ? !done : round < 100; round++) {
        size_t words = 1 + rand_r(&seed) % 200;
        errno = 77;
        size_t *block = site_busy(8);
        CHECK(errno == 77 && (block = realloc(block, words * 8)));
        for (size_t i = 0; i < words; i++) block[i] = words;
        check_and_free(atomic_exchange(&shelf[rand_r(&seed) % SHELF], block));
        if (round % 64 == 0) CHECK(usleep(300) == 0);
    }
    return NULL;
}

static void *do_rare_things(void *unused) {
    while (!done) {
        void *plugin = dlopen("libself_checking.lib.so", RTLD_LAZY);
        CHECK(plugin && ((int (*)(int))dlsym(plugin, "site_plugin"))(20) == 40 && dlclose(plugin) == 0);
        join_thread(start_thread(exchange_blocks, NULL));
        char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(pages != MAP_FAILED && pages[5000]++ == 0 && munmap(pages, 8192) == 0);
        pid_t child = fork();
        if (child == 0) _exit(!site_busy(10));
        reap(child);
        CHECK(usleep(2000) == 0);
    }
    return unused;
}

int main(void) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    pthread_t threads[WORKERS + 1] = {start_thread(do_rare_things, NULL)};
    for (uintptr_t i = 1; i <= WORKERS; i++) threads[i] = start_thread(exchange_blocks, (void *)i);
    dprintf(1, "step 0 in %d.\n", getpid());
    char command;
    CHECK(read(0, &command, 1) == 1);
    done = 1;
    for (int i = 0; i <= WORKERS; i++) join_thread(threads[i]);
    for (int i = 0; i < SHELF; i++) check_and_free(shelf[i]);
    return 0;
}
