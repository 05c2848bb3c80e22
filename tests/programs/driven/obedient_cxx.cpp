// Takes commands as obedient.c does. Its static object frees a block after every exit handler.
#include "case.h"
#include <memory>
#include <new>
#include <sys/prctl.h>

struct alignas(64) Wide { char bytes[64]; };
static std::unique_ptr<char[]> held;

SITE void site_new() { KEEP(new char[0]); KEEP(new Wide); }
SITE void site_deleted() { long *p = new long; KEEP(p); delete p; }
SITE void site_held() { held.reset(new char[50]); KEEP(held.get()); }

int main() {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    char command = 0;
    for (int step = 0; command != 'q'; step++) {
        dprintf(1, "step %d in %d.\n", step, getpid());
        CHECK(read(0, &command, 1) == 1);
        if (command != 'k') continue;
        site_new(), site_deleted(), site_held();
        try {
            KEEP(operator new(size_t{1} << 62));
            CHECK(false);
        } catch (const std::bad_alloc &) {
        }
    }
}
