// Threads in a ring. Each allocates batches of blocks, and the next one frees them.
// usage: handoff THREADS BLOCKS_PER_THREAD
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

enum { BATCH = 100, MAX_THREADS = 256 };

struct block {
    struct block *next;
};

static struct mailbox {
    sem_t empty, full;
    struct block *batch;
} mailboxes[MAX_THREADS];

static int count;
static long batches;

static void *worker(void *argument) {
    struct mailbox *own = argument, *next = &mailboxes[(own - mailboxes + 1) % count];
    for (long round = 0; round < batches; round++) {
        struct block *batch = NULL;
        for (int i = 0; i < BATCH; i++) {
            struct block *block = malloc(16 + (round + i) % 8 * 24);
            block->next = batch;
            batch = block;
        }
        sem_wait(&next->empty);
        next->batch = batch;
        sem_post(&next->full);

        sem_wait(&own->full);
        batch = own->batch;
        sem_post(&own->empty);
        for (struct block *rest; batch; batch = rest) {
            rest = batch->next;
            free(batch);
        }
    }
    return NULL;
}

int main(int argc, char **argv) {
    count = argc == 3 ? atoi(argv[1]) : 0;
    if (count < 1 || count > MAX_THREADS) {
        fputs("usage: handoff THREADS BLOCKS_PER_THREAD\n", stderr);
        return 2;
    }
    batches = atol(argv[2]) / BATCH;
    for (int i = 0; i < count; i++) {
        sem_init(&mailboxes[i].empty, 0, 1);
        sem_init(&mailboxes[i].full, 0, 0);
    }
    pthread_t threads[MAX_THREADS];
    for (int i = 0; i < count; i++) pthread_create(&threads[i], NULL, worker, &mailboxes[i]);
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
    printf("%ld\n", count * batches * BATCH);
}
