// Allocates one block for each letter that it reads, and is idle in between. `q` ends it.
#include "case.h"

MALLOC_SITE(site_step)

int main(void) {
    char letter;
    for (int step = 0;; step++) {
        dprintf(1, "block %p, step %d in %d.\n", site_step(1000), step, getpid());
        if (read(0, &letter, 1) != 1 || letter == 'q') return 0;
    }
}
