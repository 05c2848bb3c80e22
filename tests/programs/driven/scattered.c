// Keeps ever more blocks of sizes that cannot be predicted.
#include <stdlib.h>

void *volatile kept;

int main(void) {
    for (int block = 0; block < 1000000; block++) kept = malloc(1 + rand() % 200);
}
