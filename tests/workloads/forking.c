// Usage: forking HEAPS. Makes so many named heaps. Then for each number on its input, it forks so many children in turn,
// which allocate one block each, and prints a line.
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <track.h>
#include <unistd.h>

void *volatile sink;

int main(int argc, char **argv) {
    char name[32];
    for (int heap = 0; argc > 1 && heap < atoi(argv[1]); heap++) {
        snprintf(name, sizeof name, "heap %d", heap);
        track_alloc(track_heap_create(name, TRACK_ARENA), name, 8);
    }
    for (int count; scanf("%d", &count) == 1;) {
        while (count-- > 0) {
            if (fork() == 0) {
                free(sink = malloc(200));
                _exit(0);
            }
            wait(NULL);
        }
        puts("done");
        fflush(stdout);
    }
    return 0;
}
