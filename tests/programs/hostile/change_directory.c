// Loads a library by a relative path, changes directory, and only then allocates in it, forks and execs.
// The trace, the journal and the library must all still be found where they were at the start.
// exit: 0
// expect: site_plugin allocations=6 leaked_bytes=150
// expect: site_new_image allocations=2 leaked_bytes=60
// stack: site_plugin < main
#include "case.h"
#include <dlfcn.h>
#include <sys/stat.h>

MALLOC_SITE(site_new_image)

int main(int argc, char **argv) {
    if (argc > 1) {
        leak(site_new_image, 2, 30);
        return 0;
    }
    void *library = dlopen("./libchange_directory.lib.so", RTLD_NOW);
    CHECK(library && mkdir("elsewhere", 0700) == 0 && chdir("elsewhere") == 0);
    site_fn plugin = (site_fn)dlsym(library, "site_plugin");
    leak(plugin, 3, 25);
    pid_t child = fork();
    if (child == 0) {
        leak(plugin, 3, 25);
        execl("../app", argv[0], "again", NULL);
        _exit(1);
    }
    reap(child);
    CHECK(rmdir("../elsewhere") == 0);  // Nothing was written there.
    return 0;
}
