// Loads a plugin with RTLD_DEEPBIND, which finds the C library's functions before any preloaded ones.
// The plugin must still find its own definition of a name that the program has too.
// build: -rdynamic
// exit: 0
// expect: site_constructor allocations=1 leaked_bytes=11
// expect: site_plugin allocations=340 allocated_bytes=340000 leaked_bytes=300000
// expect: site_grown allocations=2 allocated_bytes=5100 leaked_bytes=5000
// expect: site_aligned allocations=1 leaked_bytes=256
// expect: site_object allocations=25 allocated_bytes=10000 leaked_bytes=2000
// expect: site_program allocations=7 leaked_bytes=70
// stack: site_plugin < plugin_work < main
// quiet: unmatched_frees
#include "case.h"
#include <dlfcn.h>

MALLOC_SITE(site_program)

const char *whose(void) { return "the program's"; }

int main(void) {
    void *plugin = dlopen("libdeep_binding.lib.so", RTLD_LAZY | RTLD_DEEPBIND);
    CHECK(plugin);
    const char *(*work)(void) = dlsym(plugin, "plugin_work");
    CHECK(strcmp(work(), "the plugin's") == 0);
    leak(site_program, 7, 10);
    CHECK(dlmopen(LM_ID_BASE, "libm.so.6", RTLD_NOW) && dlerror() == NULL);
    CHECK(system("true") == 0);
    return 0;
}
