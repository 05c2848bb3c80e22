// Puts resident memory in the places that its arguments name, then scans itself.
// It prints its anonymous RSS in KiB before the scan; with the last argument `trim`, what malloc_trim gives back instead.
#include "case.h"
#include <fcntl.h>
#include <malloc.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <track.h>

#define MIB (1 << 20)

MALLOC_SITE(site_kept)
MALLOC_SITE(site_dropped)
MALLOC_SITE(site_cache)
SITE char *site_sparse(size_t size) { char *p = calloc(1, size); KEEP(p); return p; }
SITE char *site_mapped(size_t size) {
    char *p = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(p != MAP_FAILED);
    return p;
}

static void *volatile kept;
static void *blocks[200000];
static char table[8 * MIB];
static sem_t done;

static long anonymous_kib(void) {
    char text[4096] = "";
    int file = open("/proc/self/smaps_rollup", O_RDONLY);
    CHECK(read(file, text, sizeof text - 1) > 0 && close(file) == 0);
    return atol(strstr(text, "Anonymous:") + strlen("Anonymous:"));
}

static void *fill(void *block, size_t size) {
    memset(block, 1, size);
    KEEP(block);
    return block;
}

static void keep(void) {
    void **block = site_kept(40);
    *block = kept;
    kept = block;
}

// Frees about `bytes` in blocks of up to `largest`, and keeps a small block after every `period` of them.
static void make_holes(size_t bytes, size_t largest, int period) {
    int count = 0;
    for (size_t size; bytes >= largest; bytes -= size) {
        size = largest / 2 + rand() % (largest / 2);
        blocks[count++] = fill(site_dropped(size), size);
        if (count % period == 0) keep();
    }
    keep();
    while (count) free(blocks[--count]);
}

static void *burst(void *unused) {
    make_holes(8 * MIB, 2000, 1000);
    fill(alloca(MIB), MIB);
    sem_post(&done);
    for (;;) pause();
    return unused;
}

// Frees all that it allocates. Only the chunks in its cache then lie between that and the top of its arena.
static void *leave_nothing(void *unused) {
    for (int i = 0; i < 8000; i++) blocks[i] = fill(site_dropped(200 + i % 800), 200 + i % 800);
    for (int i = 0; i < 8000; i++) free(blocks[i * 7919 % 8000]);
    sem_post(&done);
    for (;;) pause();
    return unused;
}

static void run_in_thread(void *(*body)(void *)) {
    start_thread(body, NULL);
    while (sem_wait(&done)) {}
}

// Writes 4 MiB, half of it with zeroes, and only reads another 16.
static void touch_some(volatile char *memory) {
    madvise((void *)((uintptr_t)memory & -4096), 32 * MIB, MADV_NOHUGEPAGE);
    for (int at = 0; at < 16 * MIB; at += 4096) CHECK(memory[at] == 0);
    for (int at = 0; at < 4 * MIB; at += 4096) memory[20 * MIB + at] = at < 2 * MIB;
}

// The parent waits, so that it goes on sharing its pages.
static void continue_in_child(void) {
    pid_t child = fork();
    if (child == 0) return;
    reap(child);
    _exit(0);
}

static void act(const char *scene) {
    if (!strcmp(scene, "holes")) make_holes(32 * MIB, 2000, 12);
    if (!strcmp(scene, "pinned")) make_holes(16 * MIB, 400, 8);
    if (!strcmp(scene, "fast_bins")) make_holes(16 * MIB, 120, 20000);
    if (!strcmp(scene, "static")) fill(table, sizeof table);
    if (!strcmp(scene, "sparse")) touch_some(kept = site_sparse(64 * MIB));
    if (!strcmp(scene, "mapped")) touch_some(site_mapped(64 * MIB));
    if (!strcmp(scene, "huge")) {
        char *huge = (char *)(((uintptr_t)site_mapped(34 * MIB) + 2 * MIB - 1) & -(2 * MIB));
        madvise(huge, 32 * MIB, MADV_HUGEPAGE);
        for (int at = 0; at < 32 * MIB; at += 2 * MIB) {
            if (at < 8 * MIB) huge[at] = 1;
            KEEP(*(volatile char *)&huge[at]);
        }
    }
    if (!strcmp(scene, "raw")) {
        long raw = syscall(SYS_mmap, 0, 8 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        fill((void *)raw, 8 * MIB);
    }
    if (!strcmp(scene, "sbrk")) {
        keep();
        void **own = fill(sbrk(8 * MIB), 8 * MIB);
        *own = site_cache(100);
    }
    if (!strcmp(scene, "evicted")) {
        for (int i = 0; i < 64000; i++) blocks[i] = fill(site_cache(240), 240);
        for (int i = 0; i < 64000; i++) {
            if (i % 10) free(blocks[i]);
        }
    }
    for (int i = 0; i < 4 && !strcmp(scene, "arenas"); i++) run_in_thread(burst);
    if (!strcmp(scene, "cached")) run_in_thread(leave_nothing);
    if (!strcmp(scene, "other_user") && getuid() == 0) CHECK(setuid(65534) == 0);
    if (!strcmp(scene, "fork")) continue_in_child();
}

int main(int argc, char **argv) {
    sem_init(&done, 0, 0);
    for (int i = 1; i < argc; i++) act(argv[i]);
    long kib = anonymous_kib();
    if (!strcmp(argv[argc - 1], "trim")) {
        malloc_trim(0);
        kib -= anonymous_kib();
    }
    track_scan("now");
    dprintf(1, "%ld\n", kib);
}
