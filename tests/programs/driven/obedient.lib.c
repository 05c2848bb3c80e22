#include "case.h"

SITE __attribute__((constructor)) void site_plugin_constructor(void) { KEEP(malloc(33)); }
SITE void site_plugin(void) { KEEP(malloc(44)); }

void *plugin_free(void) { return free; }
