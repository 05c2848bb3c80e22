// Exports what CPython does, as the version in VERSION, but has a thread state of nonsense.
#include "case.h"

#include <string.h>

MALLOC_SITE(site_block)

const unsigned long Py_Version = VERSION;
static char state[4096] __attribute__((aligned(8)));

void *PyGILState_GetThisThreadState(void) { return state; }

int _Py_IsFinalizing(void) { return 0; }

int main(void) {
    memset(state, 0x58, sizeof state);
    leak(site_block, 3, 100);
    return 0;
}
