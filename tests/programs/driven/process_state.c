// Prints all that a process inherits, before and after allocating and again in a child, to the file `state`.
#include "case.h"
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

static char text[1 << 20];
static size_t used;
#define SAY(...) (used += snprintf(text + used, sizeof text - used, __VA_ARGS__))

MALLOC_SITE(site_work)

static void describe(void) {
    for (int fd = 0; fd < 4096; fd++)
        if (fcntl(fd, F_GETFD) >= 0) SAY("descriptor %d: %x %x\n", fd, fcntl(fd, F_GETFD), fcntl(fd, F_GETFL));

    sigset_t blocked, pending;
    CHECK(sigprocmask(SIG_BLOCK, NULL, &blocked) == 0 && sigpending(&pending) == 0);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) != 0) continue;
        SAY("signal %d: %p %d %d\n", number, action.sa_handler, sigismember(&blocked, number), sigismember(&pending, number));
    }
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        struct rlimit limit;
        CHECK(getrlimit(resource, &limit) == 0);
        SAY("limit %d: %lu %lu\n", resource, limit.rlim_cur, limit.rlim_max);
    }
    for (char **entry = environ; *entry; entry++) SAY("variable %s\n", *entry);

    char name[16], folder[4096];
    mode_t mask = umask(0);
    umask(mask);
    CHECK(prctl(PR_GET_NAME, name) == 0 && getcwd(folder, sizeof folder));
    SAY("%s in %s, umask %o, children %d\n", name, folder, mask, waitpid(-1, NULL, WNOHANG | __WALL) >= 0);
}

static void save(int flags) {
    int file = open("state", O_WRONLY | O_CREAT | flags, 0600);
    CHECK(write(file, text, used) == (ssize_t)used && close(file) == 0);
    used = 0;
}

int main(void) {
    describe();
    save(O_TRUNC);
    churn(site_work, 100000, 10);
    usleep(30000);
    pid_t child = fork();
    if (child == 0) churn(site_work, 100000, 10);
    else reap(child);
    describe();
    save(O_APPEND);
    return 0;
}
