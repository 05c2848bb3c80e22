// Replaces itself through each form of exec in turn, the last time from a second thread.
// The C library builds them on an inner call that no hook sees, and three take a list of arguments.
// exit: 0
// expect: site_image allocations=1111 leaked_bytes=110
#include "case.h"
#include <fcntl.h>

#define WORDS "./app", next, "2", "3", "4", "5", "6", "7", "eight"
static char next[2];

MALLOC_SITE(site_image)

static void *exec_from_thread(void *args) {
    execv("./app", args);
    return NULL;
}

int main(int argc, char **argv) {
    CHECK(argc == 1 || (argc == 9 && strcmp(argv[8], "eight") == 0));
    int step = argc > 1 ? argv[1][0] - 'a' : 0;
    next[0] = 'a' + step + 1;
    char *args[] = {WORDS, NULL};
    churn(site_image, 100, 10);
    leak(site_image, 1, 10);
    switch (step) {
    case 0: execl("./app", WORDS, NULL); break;
    case 1: execlp("./app", WORDS, NULL); break;
    case 2: execle("./app", WORDS, NULL, environ); break;
    case 3: execv("./app", args); break;
    case 4: execvp("./app", args); break;
    case 5: execve("./app", args, environ); break;
    case 6: execvpe("./app", args, environ); break;
    case 7: fexecve(open("./app", O_RDONLY | O_CLOEXEC), args, environ); break;
    case 8: execveat(AT_FDCWD, "./app", args, environ, 0); break;
    case 9: join_thread(start_thread(exec_from_thread, args)); break;
    default: return puts("eleven images ran") < 0;
    }
    return 1;
}
