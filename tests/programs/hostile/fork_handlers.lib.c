// Registers its handlers once while it is being loaded, and again when it is called.
#include "case.h"

MALLOC_SITE(site_prepare)
MALLOC_SITE(site_parent)
MALLOC_SITE(site_child)

static void prepare(void) { leak(site_prepare, 1, 10); }
static void parent(void) { leak(site_parent, 1, 20); }
static void child(void) { leak(site_child, 1, 30); }

__attribute__((constructor)) void register_handlers(void) { CHECK(pthread_atfork(prepare, parent, child) == 0); }
