// Two functions with the same code, of which one leaks.
#include "case.h"

MALLOC_SITE(site_scratch)
MALLOC_SITE(site_keep)

// An alias is no second function.
extern void *site_alias(size_t) __attribute__((alias("site_keep")));

int main(void) {
    for (int i = 0; i < 50; i++) free(site_scratch(10));
    for (int i = 0; i < 20; i++) CHECK(site_keep(1000));
    site_fn volatile unknown = site_keep;
    CHECK(unknown(7));
}
