#include "case.h"

static __thread char buffer[4096];

void *touch_thread_local(void) { return buffer; }

SITE __attribute__((constructor)) void site_constructor(void) {
    if (getenv("PLUGIN_LEAKS")) KEEP(malloc(77));
}
