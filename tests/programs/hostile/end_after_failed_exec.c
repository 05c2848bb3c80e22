// Tries an exec that looks possible and fails, allocates, and is killed.
// What was put away for the exec has to be back in place, or the last events die with the process.
// exit: signal 9
// expect: site_last allocations=20 leaked_bytes=2000
#include "case.h"
#include <fcntl.h>
#include <signal.h>

MALLOC_SITE(site_last)

int main(void) {
    leak(site_last, 10, 100);
    CHECK(close(open("empty", O_WRONLY | O_CREAT, 0700)) == 0);
    CHECK(execl("./empty", "empty", NULL) == -1 && errno == ENOEXEC);
    leak(site_last, 10, 100);
    raise(SIGKILL);
}
