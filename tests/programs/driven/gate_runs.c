// Holds as many bytes as its first argument says, of malloc's and mapped. With a second, it then leaks and waits.
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void *volatile kept;

__attribute__((noipa)) static void site_hold(size_t size) { free(kept = malloc(size)), kept = NULL; }

__attribute__((noipa)) static void site_map(size_t size) {
    kept = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

__attribute__((noipa)) static void site_grow(void) { kept = malloc(1000); }

int main(int count, char **arguments) {
    if (count < 2) return 0;
    site_hold(atoi(arguments[1]));
    site_map(atoi(arguments[1]));
    while (count > 2) {
        site_grow();
        usleep(5000);
    }
    return 0;
}
