// Uses a linked jemalloc or mimalloc in the way that its argument names.
// exit: 0
#include "case.h"
#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/prctl.h>

// Null unless an allocator has them, traced or not.
__attribute__((weak)) void *mallocx(size_t, int);
__attribute__((weak)) void *mi_heap_new(void);
__attribute__((weak)) void *mi_heap_malloc(void *, size_t);
__attribute__((weak)) void mi_heap_destroy(void *);

#ifdef AS_CLANG
__asm__(".ident \"clang version 14\"");
#endif

MALLOC_SITE(site_lost)
MALLOC_SITE(site_held)
SITE void *site_aligned(size_t size) { void *p = aligned_alloc(256, size); KEEP(p); return p; }

void *held[100];
static sigjmp_buf escape;

static void jump_out(int signal) { siglongjmp(escape, signal); }

int main(int count, char **arguments) {
    const char *way = count > 1 ? arguments[1] : "";
    if (strcmp(way, "probe") == 0) printf("%d %d\n", mallocx != NULL, mi_heap_new != NULL);
    if (strcmp(way, "peek") == 0) printf("%d\n", *(volatile unsigned char *)site_held(64));
    if (strcmp(way, "many") == 0) churn(site_aligned, 200000, 512);
    if (strcmp(way, "jump") == 0) {
        // The allocator faults as it stores its result.
        void **volatile nowhere = (void **)64;
        int (*volatile allocate)(void **, size_t, size_t) = posix_memalign;
        signal(SIGSEGV, jump_out);
        if (sigsetjmp(escape, 1) == 0) return 1 + allocate(nowhere, 64, 64);
        way = "lose";
    }
    if (strcmp(way, "lose") == 0) {
        leak(site_lost, 1000, 208);
        for (int i = 0; i < 100; i++) held[i] = site_held(304);
    }
    if (strcmp(way, "destroy") == 0) {
        void *heap = mi_heap_new();
        CHECK(mi_heap_malloc(heap, 100));
        mi_heap_destroy(heap);
    }
    if (strcmp(way, "forbid") == 0) {
        enum { SET_MDWE = 65, REFUSE_EXEC_GAIN = 1 };
        if (allowed("a ban on writable code", prctl(SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0))) execl("./app", "./app", "lose", NULL);
    }
    for (int i = 0; i < 3 && strcmp(way, "reload") == 0; i++) {
        void *plugin = dlopen("./libplugin.so", RTLD_NOW);
        CHECK(plugin);
        ((void (*)(void))dlsym(plugin, "run"))();
        dlclose(plugin);
    }
    return 0;
}
