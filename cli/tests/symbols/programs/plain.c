#define _GNU_SOURCE
#include <dlfcn.h>

void probe(const char *label);
void probe_at(const char *label, const char *address);

volatile int sink;

static inline __attribute__((always_inline)) void inner(void) {
    probe("inlined"); /* in inner */
}

__attribute__((noinline)) void exported(void) {
    inner(); /* in exported */
    sink++;
}

static __attribute__((noinline)) void hidden(int count) {
    probe("static"); /* in hidden */
    sink += count;
}

/* Large, so that its debug information covers the live code when the linker discards it and moves that to 0. */
void unused(void) { __asm__ volatile(".skip 65536"); }

int main(void) {
    exported();
    hidden(3);
    probe_at("strdup", (char *)dlsym(RTLD_DEFAULT, "strdup") + 8);
    probe_at("fopen", (char *)dlsym(RTLD_DEFAULT, "fopen") + 1);
    return 0;
}
