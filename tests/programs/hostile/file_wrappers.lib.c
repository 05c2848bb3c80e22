// Wraps the functions that open files: the long names, and the short ones by way of those.
#define _GNU_SOURCE
#include <dlfcn.h>

int wrapped_opens;

#define REAL(name) (wrapped_opens++, dlsym(RTLD_NEXT, name))

int open64(const char *path, int flags, int mode) {
    return ((int (*)(const char *, int, int))REAL("open64"))(path, flags, mode);
}

int openat64(int fd, const char *path, int flags, int mode) {
    return ((int (*)(int, const char *, int, int))REAL("openat64"))(fd, path, flags, mode);
}

void *fopen64(const char *path, const char *mode) {
    return ((void *(*)(const char *, const char *))REAL("fopen64"))(path, mode);
}

// Through a pointer, so that the call goes to the first definition however this is compiled.
static int (*volatile first_open64)(const char *, int, int) = open64;

int open(const char *path, int flags, int mode) { return first_open64(path, flags, mode); }
