// Forks so many workers, which sleep for so many seconds.
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    for (int worker = atoi(argv[1]); worker > 0; worker--) {
        if (fork() == 0) return sleep(atoi(argv[2]));
    }
    while (wait(NULL) > 0) {}
    return 0;
}
