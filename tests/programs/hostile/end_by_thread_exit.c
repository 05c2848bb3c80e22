// Its only thread leaves by the bare exit system call, which ends a process that has no other.
// A background thread must neither keep it alive nor change its status.
// exit: 5
// expect: site_last allocations=10 leaked_bytes=1000
#include "case.h"
#include <sys/syscall.h>

MALLOC_SITE(site_last)

int main(void) {
    leak(site_last, 10, 100);
    syscall(SYS_exit, 5);
}
