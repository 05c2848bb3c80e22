// Allocates from so many stacks that share little, and does so as often as the second argument says.
#include <stdint.h>
#include <stdlib.h>

static void *volatile block;

__attribute__((noipa)) static void walk(uint64_t turns, int depth) {
    if (depth == 0) {
        free(block = malloc(16));
    } else if (turns & 1) {
        walk(turns >> 1, depth - 1);
        __asm__ volatile("nop");
    } else {
        walk(turns >> 1, depth - 1);
        __asm__ volatile("");
    }
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    for (volatile int round = atoi(argv[2]); round > 0; round--) {
        for (uint64_t stack = atoi(argv[1]); stack > 0; stack--) walk(stack * 0x9e3779b97f4a7c15, 40);
    }
    return 0;
}
