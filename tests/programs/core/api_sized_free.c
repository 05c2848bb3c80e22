// Frees through C23's free_sized and free_aligned_sized. An older C library has neither,
// so a hook that offers them has nothing of the same name to forward to.
// exit: 0
// expect: site_sized allocations=101 allocated_bytes=4040 leaked_bytes=40 temporary_allocations=100
// expect: site_aligned allocations=101 allocated_bytes=12928 leaked_bytes=128 temporary_allocations=100
// quiet: unmatched_frees
#include "case.h"
#include <dlfcn.h>
#include <malloc.h>

MALLOC_SITE(site_sized)
SITE void *site_aligned(size_t size) { void *p = aligned_alloc(64, size); KEEP(p); return p; }

int main(void) {
    void (*sized)(void *, size_t) = dlsym(RTLD_DEFAULT, "free_sized");
    void (*aligned_sized)(void *, size_t, size_t) = dlsym(RTLD_DEFAULT, "free_aligned_sized");
    if (getenv("TRACK_RUN")) CHECK(sized && aligned_sized);
    leak(site_sized, 1, 40);
    leak(site_aligned, 1, 128);

    size_t before = mallinfo2().uordblks;
    for (int i = 0; i < 100; i++) {
        if (sized) sized(site_sized(40), 40);
        else free(site_sized(40));
        if (aligned_sized) aligned_sized(site_aligned(128), 64, 128);
        else free(site_aligned(128));
    }
    CHECK(mallinfo2().uordblks < before + 4000);  // The blocks did go back to the allocator.
    if (sized) sized(NULL, 0);
    puts("freed with sizes");
    return 0;
}
