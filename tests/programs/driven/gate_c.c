// Built twice by the gate's tests. A comment `plant: CODE` becomes that code in the build with a regression.
#include <stdlib.h>
#include <string.h>

void *volatile kept;
void *from_net(size_t size);
void *from_disk(size_t size);

// Optimised, this leaves no frame.
__attribute__((noinline)) void *tail_call(size_t size) { return malloc(size); }

static void *inlined(size_t size) { return memset(malloc(size), 1, size); }

__attribute__((noinline)) static void cloned(int count, int size) {
    for (int i = 0; i < count; i++) free(kept = malloc(size));
}

__attribute__((noinline)) static void first_phase(void) {
    free(kept = inlined(300000));
    free(kept = tail_call(2000));
    kept = NULL;
}

__attribute__((noinline)) static void second_phase(void) {
    void *table = kept = malloc(200000);
    // plant: kept = malloc(500000);
    kept = strdup("kept for good");
    free(table);
}

int main(void) {
    first_phase();
    second_phase();
    cloned(100, 24);
    kept = from_net(700);
    kept = from_disk(900);
    return 0;
}
