// A message broker whose RSS stays far above its heap. docs/guide/resident-memory.md finds out why.
//
// Four workers each take one burst of traffic, in turn. With `fixed`, receipts come from a pool and the heap is trimmed.
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { WORKERS = 4, MESSAGES = 60000, BATCH = 15, ATTACHMENTS = 2000, POOLED = 4096 };

struct node {
    struct node *next;
    char text[24];
};

static int is_fixed;
static sem_t idle;
struct node *receipts, *summaries;

static struct node *push(struct node *list, void *block, size_t size) {
    struct node *node = memset(block, 1, size);
    node->next = list;
    return node;
}

static void release(struct node *list) {
    while (list) {
        struct node *next = list->next;
        free(list);
        list = next;
    }
}

static void keep_receipt(void) {
    static struct node *pool;
    static int left;
    if (is_fixed && left == 0) pool = malloc((left = POOLED) * sizeof *pool);
    struct node *receipt = is_fixed ? &pool[--left] : malloc(sizeof *receipt);
    receipts = push(receipts, receipt, sizeof *receipt);
}

static struct node *receive(struct node *queue, size_t size) {
    return push(queue, malloc(size), size);
}

static void summarize(void) {
    summaries = push(summaries, malloc(2000), 2000);
}

static void *work(void *unused) {
    struct node *queue = NULL;
    for (int i = 1; i <= MESSAGES; i++) {
        queue = receive(queue, 216);
        if (i % BATCH == 0) keep_receipt();
    }
    for (int i = 0; i < ATTACHMENTS; i++) queue = receive(queue, 3000);
    summarize();
    release(queue);
    if (is_fixed) malloc_trim(0);
    sem_post(&idle);
    for (;;) pause();
    return unused;
}

int main(int argc, char **argv) {
    is_fixed = argc > 1 && strcmp(argv[1], "fixed") == 0;
    sem_init(&idle, 0, 0);
    for (int i = 0; i < WORKERS; i++) {
        pthread_t worker;
        if (pthread_create(&worker, NULL, work, NULL) != 0) return 1;
        while (sem_wait(&idle) != 0) {}
    }
    puts("idle");
}
