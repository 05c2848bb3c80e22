// Allocates, says "waiting", and allocates again once the file `go` exists.
// With the argument `daemon` it detaches first; with `fork` a child does the second half.
#include "case.h"

MALLOC_SITE(site_first)
MALLOC_SITE(site_second)

// Sizes that follow no pattern, so that the trace is large.
static void work(site_fn site) {
    for (int i = 0; i < 200000; i++) churn(site, 1, random() % 100000);
    leak(site, 1, 10);
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    work(site_first);
    if (strcmp(mode, "daemon") == 0) CHECK(daemon(1, 1) == 0);
    alarm(150);  // A daemon has left the process group, so it must end itself if the test fails.
    dprintf(1, "waiting\n");
    while (access("go", F_OK) != 0) usleep(2000);

    pid_t child = strcmp(mode, "fork") == 0 ? fork() : 0;
    if (child == 0) work(site_second);
    else reap(child);
    if (child == 0) dprintf(1, "done\n");
    return 0;
}
