// Goes through the families of hooks, runs its arguments as a command if it has any, and exits with 7.
#include "case.h"
#include <dirent.h>
#include <sys/mman.h>
#include <sys/stat.h>

static void *work(void *unused) {
    void *aligned;
    CHECK(posix_memalign(&aligned, 256, 100) == 0);
    free(aligned);
    free(aligned_alloc(64, 64));
    free(realloc(calloc(10, 10), 1 << 20));
    free(strdup("text"));
    return unused;
}

int main(int argc, char **argv) {
    join_thread(start_thread(work, NULL));
    CHECK(munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096) == 0);
    struct stat found;
    CHECK(stat("/", &found) == 0 && S_ISDIR(found.st_mode) && readdir(opendir("/")));
    CHECK(setuid(getuid()) == 0);
    pid_t child = fork();
    if (child == 0) {
        work(NULL);
        if (argc > 1) execvp(argv[1], argv + 1);
        _exit(argc > 1);
    }
    reap(child);
    puts("done");
    return 7;
}
