#include "case.h"

static __attribute__((noinline)) void hidden(void) { KEEP(malloc(10)); }

void use_library(void) {
    hidden();
    KEEP(0);
}
