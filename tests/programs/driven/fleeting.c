// Calls a plugin whose file is gone by the time that the trace is read. The argument says how it goes.
#include "case.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

static int copy(const char *plugin, int to) {
    CHECK(sendfile(to, open(plugin, O_RDONLY), NULL, 1 << 24) > 0);
    return to;
}

static void *load(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    CHECK(library);
    return library;
}

static void use(void *library) { ((void (*)(void))dlsym(library, "enter"))(); }

static void *load_from_memory(const char *plugin) {
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", copy(plugin, memfd_create("plugin", 0)));
    return load(path);
}

static void *load_copy(const char *plugin) {
    CHECK(close(copy(plugin, creat("unpacked.so", 0700))) == 0);
    return load("./unpacked.so");
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
#define IS(name) (strcmp(argv[1], name) == 0)
    if (IS("memfd") || IS("killed")) {
        use(load_from_memory("first.so"));
        use(load_from_memory("second.so"));
        if (IS("killed")) raise(SIGKILL);
        return 0;
    }
    for (const char **plugin = (const char *[]){"./first.so", "./second.so", NULL}; *plugin; plugin++) {
        void *library = IS("installed") ? load(*plugin) : load_copy(*plugin);
        if (IS("deleted_first")) CHECK(unlink("unpacked.so") == 0);
        use(library);
        if (IS("installed")) CHECK(unlink(*plugin) == 0);
        else CHECK(dlclose(library) == 0);
        if (IS("deleted_last")) CHECK(unlink("unpacked.so") == 0);
    }
    return 0;
}
