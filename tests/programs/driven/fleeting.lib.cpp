#include "case.h"

#ifndef NAME
#define NAME first
#define BYTES 100
#endif

namespace NAME {
__attribute__((noipa)) void exported(int bytes) { KEEP(malloc(bytes)); }
__attribute__((noipa)) static void local(int bytes) { KEEP(malloc(bytes)); }
}

FRAME void enter() {
    NAME::exported(BYTES);
    NAME::local(BYTES + 1);
    KEEP(0);
}
