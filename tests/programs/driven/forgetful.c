// A library to preload, which skips every SKIP_EVERY-th free. It replaces the environment, which differs from tool to
// tool, so that the program makes the same calls under each.
#include "case.h"
#include <dlfcn.h>

static void (*real_free)(void *);
static long period, count;

__attribute__((constructor)) static void start(void) {
    static char *fixed[] = {"PYTHONMALLOC=malloc", "PYTHONHASHSEED=0", "PERL_HASH_SEED=0", "PATH=/usr/bin", NULL};
    real_free = dlsym(RTLD_NEXT, "free");
    // Valgrind's launcher has to pass the environment on.
    if (!getenv("SKIP_IN") || strcmp(program_invocation_short_name, getenv("SKIP_IN")) != 0) return;
    period = atol(getenv("SKIP_EVERY"));
    environ = fixed;
}

void free(void *block) {
    if (block && real_free && (period == 0 || ++count % period != 0)) real_free(block);
}
