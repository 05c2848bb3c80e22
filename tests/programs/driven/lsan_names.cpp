// Leaks through each allocation function. With OWN defined, it has suppressions of its own.
#include "case.h"

SITE void site_a() { KEEP(malloc(1)); }
SITE void site_b() { KEEP(calloc(1, 20)); }
SITE void site_c() { KEEP(new char[300]); }
SITE void site_d() { KEEP(strdup(getenv("TEXT"))); }

#ifdef OWN
extern "C" const char *__lsan_default_suppressions() { return OWN; }
#endif

int main() { site_a(), site_b(), site_c(), site_d(); }
