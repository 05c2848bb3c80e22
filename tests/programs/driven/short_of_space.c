// Runs 40 workers, one after another, while disk/trace.gz cannot grow. Each leaks 100 blocks.
// The first argument says what stops the file: `disk` or `limit`. The second says how the workers end.
#include "case.h"
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

MALLOC_SITE(site_worker)

static int fills_disk;
static struct rlimit unlimited;

static void take_space(void) {
    static char block[4096];
    struct stat trace;
    CHECK(stat("disk/trace.gz", &trace) == 0 && getrlimit(RLIMIT_FSIZE, &unlimited) == 0);
    if (fills_disk) {
        int filler = open("disk/filler", O_WRONLY | O_CREAT, 0600);
        while (write(filler, block, sizeof block) > 0) {}
        close(filler);
    } else {
        CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){trace.st_size, unlimited.rlim_max}) == 0);
    }
}

static void give_space_back(void) {
    unlink("disk/filler");
    CHECK(setrlimit(RLIMIT_FSIZE, &unlimited) == 0);
}

int main(int argc, char **argv) {
#define WAY(name) (strcmp(argv[2], name) == 0)
    CHECK(argc == 3);
    fills_disk = strcmp(argv[1], "disk") == 0;
    take_space();
    for (int i = 0; i < (WAY("outlive") ? 1 : 40); i++) {
        pid_t worker = fork();
        if (worker == 0) {
            leak(site_worker, 100, 1000);
            if (WAY("kill")) raise(SIGKILL);
            if (WAY("exec")) execl("/bin/true", "true", NULL);
            if (WAY("outlive")) give_space_back();
            exit(0);
        }
        CHECK(waitpid(worker, NULL, 0) == worker);
    }
    give_space_back();
    puts("done");
    return 0;
}
