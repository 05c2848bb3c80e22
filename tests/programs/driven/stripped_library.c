// Allocates much itself, and a little in a library.
// build: -L. -lstripped_library.lib
#include "case.h"

void use_library(void);
MALLOC_SITE(site_main)

int main(void) {
    leak(site_main, 10, 100000);
    use_library();
}
