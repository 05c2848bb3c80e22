// Makes memory resident in the ways that its arguments name, one after another, and sets a mark of that name after each.
#define _GNU_SOURCE
#include "case.h"
#include "track.h"
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

MALLOC_SITE(site_block)

static char table[24 * MIB];
static void *volatile blocks;
static sem_t done;

static void fill(void *start, size_t size) {
    CHECK(start != NULL && start != MAP_FAILED);
    memset(start, 1, size);
    KEEP(start);
}

// Leaves as much free memory as mallinfo2 says, which it prints.
static void fragment(void) {
    void *image = NULL, *next;
    for (int i = 0; i < 100; i++) {
        CHECK(posix_memalign(&next, 64, 1000000) == 0);
        fill(next, 1000000);
        free(image);
        image = next;
        fill(malloc(40), 40);
    }
    printf("%zu\n", mallinfo2().fordblks);
}

// Allocates 32 MiB in small blocks.
static void hold(void) {
    for (int i = 0; i < 16384; i++) {
        void **block = site_block(2048);
        fill(block, 2048);
        *block = blocks;
        blocks = block;
    }
}

// Frees all of them but one in 32.
static void thin(void) {
    for (int i = 0; blocks; i++) {
        void *block = blocks;
        blocks = *(void **)block;
        if (i % 32) free(block);
    }
}

static void *use_stack(void *unused) {
    char room[4 * MIB];
    fill(room, sizeof room);
    sem_post(&done);
    for (;;) pause();
    return unused;
}

static void stacks(void) {
    pthread_attr_t roomy;
    pthread_attr_init(&roomy);
    pthread_attr_setstacksize(&roomy, 8 * MIB);
    sem_init(&done, 0, 0);
    for (int i = 0; i < 4; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, &roomy, use_stack, NULL) == 0);
        while (sem_wait(&done)) {}
    }
}

// Leaves 8 MiB resident in a reservation of 4 GiB, half of it no longer accessible, and 4 MiB in a mapping of 64 MiB.
static void reserve(void) {
    char *reserved = mmap(NULL, 4096 * MIB, PROT_NONE, ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(mprotect(reserved + 100 * MIB, 8 * MIB, PROT_READ | PROT_WRITE) == 0);
    fill(reserved + 100 * MIB, 8 * MIB);
    CHECK(mprotect(reserved + 100 * MIB, 4 * MIB, PROT_NONE) == 0);
    fill(mmap(NULL, 64 * MIB, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0), 4 * MIB);
}

// Writes 8 MiB of a block of 256 MiB, and only reads 32 MiB more.
static void sparse(void) {
    volatile char *block = calloc(1, 256 * MIB);
    fill((void *)block, 8 * MIB);
    for (size_t at = 64 * MIB; at < 96 * MIB; at += 4096) CHECK(block[at] == 0);
}

static void spike(void) {
    void *block = site_block(40 * MIB);
    fill(block, 40 * MIB);
    free(block);
}

// Leaves 32 MiB free in an allocator that runs beside glibc's.
static void use_mimalloc(void) {
    static void *held[16384];
    void *library = dlopen("libmimalloc.so.2", RTLD_NOW);
    CHECK(library);
    void *(*allocate)(size_t) = dlsym(library, "mi_malloc");
    void (*release)(void *) = dlsym(library, "mi_free");
    for (int i = 0; i < 16384; i++) fill(held[i] = allocate(2048), 2048);
    for (int i = 0; i < 16384; i++) release(held[i]);
}

static void go_on_in_child(void) {
    if (fork() == 0) return;
    wait(NULL);
    exit(0);
}

int main(int count, char **words) {
    for (int i = 1; i < count; i++) {
        const char *way = words[i];
        if (!strcmp(way, "fragment")) fragment();
        if (!strcmp(way, "hold")) hold();
        if (!strcmp(way, "thin")) thin();
        if (!strcmp(way, "trim")) malloc_trim(0);
        if (!strcmp(way, "static")) fill(table, sizeof table);
        if (!strcmp(way, "stacks")) stacks();
        if (!strcmp(way, "reserve")) reserve();
        if (!strcmp(way, "sparse")) sparse();
        if (!strcmp(way, "spike")) spike();
        if (!strcmp(way, "blip")) spike(), usleep(400000);
        if (!strcmp(way, "mimalloc")) use_mimalloc();
        if (!strcmp(way, "brk")) fill(sbrk(48 * MIB), 48 * MIB);
        if (!strcmp(way, "raw")) fill((void *)syscall(SYS_mmap, 0, 48 * MIB, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0), 48 * MIB);
        if (!strcmp(way, "fork")) go_on_in_child();
        if (!strcmp(way, "die")) raise(SIGKILL);
        track_mark(way);
    }
    return 0;
}
