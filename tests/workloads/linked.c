// Links blocks into one list, with a second pointer in each to the block before it or to a random one, and asks for a
// scan. It writes to the file `pause` the longest time, in milliseconds, for which another thread could not run.
// usage: linked BLOCKS doubly|random
#include "../../preload/include/track.h"
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct node {
    struct node *next, *other;
    long payload[3];
};

static struct node *volatile newest;
static atomic_int is_watching, is_done;
static double longest_ms;

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static void *watch(void *unused) {
    double before = now_ms();
    is_watching = 1;
    for (int is_last = 0; !is_last;) {
        is_last = is_done;
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
        double now = now_ms();
        if (now - before > longest_ms) longest_ms = now - before;
        before = now;
    }
    return unused;
}

int main(int argc, char **argv) {
    long count = argc == 3 ? atol(argv[1]) : 0;
    if (count < 1) {
        fputs("usage: linked BLOCKS doubly|random\n", stderr);
        return 2;
    }
    int is_random = strcmp(argv[2], "random") == 0;
    struct node **all = malloc(count * sizeof *all);
    if (!all) abort();
    for (long i = 0; i < count; i++) {
        if (!(all[i] = malloc(sizeof **all))) abort();
        *all[i] = (struct node){.next = newest, .other = is_random ? all[random() % (i + 1)] : NULL};
        if (newest && !is_random) newest->other = all[i];
        newest = all[i];
    }
    free(all);

    pthread_t watcher;
    if (pthread_create(&watcher, NULL, watch, NULL) != 0) abort();
    while (!is_watching) {}
    track_scan("full");
    is_done = 1;
    pthread_join(watcher, NULL);
    FILE *out = fopen("pause", "w");
    return !out || fprintf(out, "%.2f\n", longest_ms) < 0 || fclose(out) != 0;
}
