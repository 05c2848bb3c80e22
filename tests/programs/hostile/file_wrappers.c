// Runs with another preloaded library that wraps the functions which open files. It must still see each call, once.
// preload: ./libfile_wrappers.lib.so
// exit: 0
// expect: site_kept allocations=1 leaked_bytes=10
#include "case.h"
#include <dlfcn.h>
#include <fcntl.h>

MALLOC_SITE(site_kept)

int main(void) {
    volatile int *opens = dlsym(RTLD_DEFAULT, "wrapped_opens");
    CHECK(opens);
    *opens = 0;
    CHECK(open("/dev/null", O_RDONLY) >= 0 && *opens == 1);
    CHECK(open64("/dev/null", O_RDONLY) >= 0 && *opens == 2);
    CHECK(openat64(AT_FDCWD, "/dev/null", O_RDONLY) >= 0 && *opens == 3);
    CHECK(fopen64("/dev/null", "r") && *opens == 4);
    leak(site_kept, 1, 10);
    return 0;
}
