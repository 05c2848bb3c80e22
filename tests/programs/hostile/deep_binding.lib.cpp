#include "case.h"
#include <sys/mman.h>

MALLOC_SITE(site_constructor)
MALLOC_SITE(site_plugin)

SITE void site_grown() {
    void *p = calloc(10, 10);
    KEEP(p);
    KEEP(realloc(p, 5000));
}

SITE void site_aligned() {
    void *p;
    CHECK(posix_memalign(&p, 64, 256) == 0);
    KEEP(p);
}

SITE int *site_object() { int *p = new int[100]; KEEP(p); return p; }
SITE void site_mapped() { KEEP(mmap(nullptr, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)); }

__attribute__((constructor)) static void construct() { KEEP(site_constructor(11)); }

FRAME const char *whose() { return "the plugin's"; }

FRAME const char *plugin_work() {
    leak(site_plugin, 300, 1000);
    churn(site_plugin, 40, 1000);
    site_grown();
    site_aligned();
    for (int i = 0; i < 20; i++) delete[] site_object();
    for (int i = 0; i < 5; i++) site_object();
    site_mapped();
    return whose();
}
