// Requires that the C library's own allocator serves none of its blocks, as when another is preloaded.
// exit: 0
// expect: site_new allocations=1100 allocated_bytes=1100000 leaked_bytes=1000000
// expect: site_malloc allocations=1020 allocated_bytes=81000000 leaked_bytes=1000000
// quiet: unmatched_frees
// report: --heap mmap
// expect: site_malloc allocations=0
// expect: site_mapping allocations=1 leaked_bytes=4096
#include "case.h"
#include <dlfcn.h>
#include <malloc.h>
#include <sys/mman.h>

SITE void *site_new(size_t size) { char *p = new char[size]; KEEP(p); return p; }
MALLOC_SITE(site_malloc)
SITE void site_mapping() { KEEP(mmap(nullptr, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)); }

int main() {
    for (int i = 0; i < 100; i++) delete[] static_cast<char *>(site_new(1000));
    leak(site_new, 1000, 1000);
    churn(site_malloc, 20, 4000000);
    leak(site_malloc, 1000, 1000);
    site_mapping();
    auto usage = reinterpret_cast<struct mallinfo2 (*)()>(dlsym(dlopen("libc.so.6", RTLD_NOW), "mallinfo2"));
    CHECK(usage().uordblks == 0);
}
