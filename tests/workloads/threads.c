// Runs waves of threads that are all alive at once, for measuring a recorder's memory.
// usage: threads WAVES THREADS_PER_WAVE PAIRS_PER_THREAD
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_THREADS = 1024, PATHS = 4096 };

static pthread_barrier_t all_alive;
static long pairs;

// Each path has a stack of its own, so that whatever a recorder keeps for a thread's stacks fills up.
__attribute__((noipa)) static void descend(unsigned path) {
    if (path <= 1) {
        void *volatile block = malloc(64);
        free(block);
    } else if (path & 1) {
        descend(path >> 1);
        __asm__ volatile("# odd");
    } else {
        descend(path >> 1);
        __asm__ volatile("# even");
    }
}

static void *work(void *unused) {
    for (long i = 0; i < pairs; i++) descend(PATHS + i / 4 % PATHS);
    pthread_barrier_wait(&all_alive);
    return unused;
}

int main(int argc, char **argv) {
    int count = argc == 4 ? atoi(argv[2]) : 0;
    if (count < 1 || count > MAX_THREADS) {
        fputs("usage: threads WAVES THREADS_PER_WAVE PAIRS_PER_THREAD\n", stderr);
        return 2;
    }
    pairs = atol(argv[3]);
    pthread_barrier_init(&all_alive, NULL, count);
    pthread_t threads[MAX_THREADS];
    for (int waves = atoi(argv[1]); waves > 0; waves--) {
        for (int i = 0; i < count; i++) {
            if (pthread_create(&threads[i], NULL, work, NULL) != 0) abort();
        }
        for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
    }
}
