// A C program loads a plugin that has an operator new of its own, which must be the one that the plugin gets.
// exit: 0
// expect: site_host allocations=1
#include "case.h"
#include <dlfcn.h>

MALLOC_SITE(site_host)

int main(void) {
    void *plugin = dlopen("./libplugin_own_new.lib.so", RTLD_NOW | RTLD_LOCAL);
    CHECK(plugin);
    int (*uses_its_pool)(void) = (int (*)(void))dlsym(plugin, "uses_its_pool");
    CHECK(uses_its_pool());
    churn(site_host, 1, 8);
    return 0;
}
