// The program's own malloc reports to the ordinary heap while it holds its lock, first from libstdc++'s constructor.
// The loader then frees through it too, so no hook sees the records of the two libraries that take turns at one address.
// exit: 0
// expect: site_first allocations=5 leaked_bytes=50
// expect: site_second allocations=5 leaked_bytes=100
// stack: site_second < enter < main
// expect: site_tagged allocations=1 leaked_bytes=0
// quiet: unmatched_frees
// quiet: untracked_memory
#include "case.h"
#include <dlfcn.h>
#include <new>
#include <track.h>

alignas(16) static char arena[1 << 22];
static size_t used;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

FRAME void *malloc(size_t size) noexcept {
    pthread_mutex_lock(&lock);
    char *block = arena + used;
    used += (size + 16) & ~size_t{15};
    CHECK(used < sizeof arena / 2);
    track_alloc(TRACK_MALLOC, block, size);
    pthread_mutex_unlock(&lock);
    return block;
}

FRAME void free(void *block) noexcept { track_free(TRACK_MALLOC, block); }
FRAME void *calloc(size_t count, size_t size) noexcept { return malloc(count * size); }

FRAME void *realloc(void *old, size_t size) noexcept {
    void *block = malloc(size);
    if (old) memmove(block, old, size);
    free(old);
    return block;
}

HEAP_SITE(site_tagged)

int main() {
    KEEP(std::get_new_handler());
    for (int i = 0; i < 10; i++) {
        void *library = dlopen(i % 2 ? "./libbuilt_in_malloc.lib2.so" : "./libbuilt_in_malloc.lib.so", RTLD_NOW);
        CHECK(library);
        leak((site_fn)dlsym(library, "enter"), 1, i % 2 ? 20 : 10);
        CHECK(dlclose(library) == 0);
    }
    void *tagged = (void *)(uintptr_t{0x2a} << 56 | 0x1000);
    site_tagged(TRACK_MALLOC, tagged, 777);
    track_free(TRACK_MALLOC, tagged);
    return 0;
}
