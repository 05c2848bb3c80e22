// Six threads take turns at a burst of 24 MiB, and each keeps one late block. About 145 MiB of whole free pages stays
// resident below those blocks, in six arenas.
// env: TRACK_SCAN=1
// exit: 0
// expect: site_result pinned_bytes>=135000000
// expect: site_result lost_bytes=0 lost_allocations=0 indirect_bytes=0 reachable_bytes=12000
// expect: site_burst lost_bytes=0 lost_allocations=0 indirect_bytes=0 reachable_bytes=0
#include "case.h"
#include <semaphore.h>

MALLOC_SITE(site_burst)
MALLOC_SITE(site_result)

static void *volatile results[6];
static sem_t done;

FRAME void use_stack(void) {
    char room[4 << 20];
    memset(room, 1, sizeof room);
    KEEP(room);
}

static void *worker(void *slot) {
    void *burst = NULL;
    for (int i = 0; i < 12288; i++) {
        void **block = memset(site_burst(2048), 1, 2048);
        *block = burst;
        burst = block;
    }
    results[(long)slot] = memset(site_result(2000), 1, 2000);
    while (burst) {
        void *next = *(void **)burst;
        free(burst);
        burst = next;
    }
    use_stack();
    sem_post(&done);
    for (;;) pause();
}

int main(void) {
    pthread_attr_t roomy;
    pthread_attr_init(&roomy);
    pthread_attr_setstacksize(&roomy, 8 << 20);
    sem_init(&done, 0, 0);
    for (long i = 0; i < 6; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, &roomy, worker, (void *)i) == 0);
        while (sem_wait(&done)) {}
    }
    return 0;
}
