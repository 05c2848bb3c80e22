// Calls the own interface of the allocator that -DJEMALLOC, -DMIMALLOC or -DTCMALLOC names, alone and mixed with the
// standard one. With -DPLUGIN it is a library, whose `run` does the same without the standard functions.
// exit: 0
// expect: site_own allocations=2230 allocated_bytes=1115000 leaked_bytes=15000
// expect: site_zeroed allocations=10 allocated_bytes=3000 leaked_bytes=0
// expect: site_aligned allocations=20 allocated_bytes=2000 leaked_bytes=0
// expect: site_resized allocations=3 allocated_bytes=300110 leaked_bytes=100
// expect: site_standard allocations=70 leaked_bytes=0
// expect: site_annotated allocations=51 allocated_bytes=3300 leaked_bytes=100
// expect: site_special allocations=2 allocated_bytes=105 leaked_bytes=0
// stack: site_own < run < main
// quiet: unmatched_frees
// quiet: incomplete
#include "case.h"
#include <sys/mman.h>
#include <track.h>

#if defined(JEMALLOC)
#include <jemalloc/jemalloc.h>
#define OWN(size) mallocx(size, 0)
#define ZEROED(count, size) mallocx(count * size, MALLOCX_ZERO)
#define ALIGNED(size) mallocx(size, MALLOCX_ALIGN(4096))
#define RESIZE(block, size) (block ? rallocx(block, size, 0) : OWN(size))
#define FREE(block) dallocx(block, 0)
#define FREE_SIZED(block, size) sdallocx(block, size, 0)
#define SPECIAL() void *p = mallocx(50, 0); CHECK(xallocx(p, 55, 0, 0) >= 55); dallocx(p, 0)
#elif defined(MIMALLOC)
#include <mimalloc.h>
#define OWN(size) mi_malloc(size)
#define ZEROED(count, size) mi_heap_calloc(mi_heap_get_default(), count, size)
#define ALIGNED(size) mi_malloc_aligned(size, 4096)
#define RESIZE(block, size) mi_realloc_aligned(block, size, 64)
#define FREE(block) mi_free(block)
#define FREE_SIZED(block, size) mi_free_size(block, size)
#define SPECIAL() char *p = mi_strdup("four"); p = mi_new_realloc(p, 100); CHECK(*p == 'f'); mi_free(p)
#else
#include <gperftools/tcmalloc.h>
#define OWN(size) tc_malloc(size)
#define ZEROED(count, size) tc_calloc(count, size)
#define ALIGNED(size) tc_valloc(size)
#define RESIZE(block, size) tc_realloc(block, size)
#define FREE(block) tc_free(block)
#define FREE_SIZED(block, size) tc_free_sized(block, size)
#define SPECIAL() tc_free(tc_memalign(64, 5)); tc_free(tc_malloc_skip_new_handler(100))
#endif

SITE void *site_own(size_t size) { void *p = OWN(size); KEEP(p); return p; }
SITE void *site_zeroed(void) { void *p = ZEROED(3, 100); KEEP(p); return p; }
SITE void *site_aligned(void) { void *p = ALIGNED(100); KEEP(p); return p; }
SITE void *site_resized(void *p, size_t size) { p = RESIZE(p, size); KEEP(p); return p; }
SITE void site_special(void) { SPECIAL(); KEEP(0); }
MALLOC_SITE(site_standard)

SITE void site_annotated(void) {
    void *p = NULL;
    for (int i = 0; i < 50; i++) {
        if (p) track_free(TRACK_MALLOC, p), FREE(p);
        track_alloc(TRACK_MALLOC, p = OWN(64), 64);
    }
    track_free(TRACK_MALLOC, p);
    track_alloc(TRACK_MALLOC, RESIZE(p, 100), 100);
    KEEP(p);
}

FRAME void run(void) {
    for (int i = 0; i < 2000; i++) FREE_SIZED(site_own(500), 500);
    leak(site_own, 30, 500);
    for (int i = 0; i < 200; i++) FREE(site_own(500));
    for (int i = 0; i < 10; i++) FREE(site_zeroed());
    for (int i = 0; i < 20; i++) FREE(site_aligned());
    char *text = strcpy(site_resized(NULL, 10), "kept");
    CHECK(strcmp(site_resized(site_resized(text, 300000), 100), "kept") == 0);
    site_special();
    site_annotated();
}

#ifndef PLUGIN
int main(void) {
    run();
    for (int i = 1; i <= 70; i++) FREE_SIZED(site_standard(i * 100), i * 100);
    CHECK(mmap(NULL, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    return 0;
}
#endif
