// A copying collector with two spaces. An object keeps its site and age however often it is moved.
//
//     cc -O2 -g -Ipreload/include examples/collector.c -o collector
//     tracker run -- ./collector
//     tracker report trace.gz --heap objects --skip cell_new --since mark:warm --sort survivor_bytes
#include <stdio.h>
#include <stdlib.h>
#include <track.h>

enum { CELLS = 4096 };

struct cell {
    struct cell *next;
    long value;
};

static struct cell spaces[2][CELLS], *space = spaces[0], *history;
static size_t used, most_used, blocks;
static track_heap heap;

// `history` is the only root.
static void collect(void) {
    struct cell *old = space;
    space = spaces[old == spaces[0]];
    used = 0;
    for (struct cell **link = &history; *link; link = &(*link)->next) {
        space[used] = **link;
        track_move(heap, *link, &space[used], sizeof **link);
        *link = &space[used++];
    }
    // What was not moved is garbage.
    track_free_range(heap, old, sizeof spaces[0]);
}

static struct cell *cell_new(long value) {
    if (used == CELLS) collect();
    if (used == CELLS) abort();
    struct cell *cell = &space[used++];
    *cell = (struct cell){NULL, value};
    blocks++;
    if (used > most_used) most_used = used;
    track_alloc(heap, cell, sizeof *cell);
    return cell;
}

static long square(long value) { return cell_new(value * value)->value; }

// The leak: nothing is ever forgotten.
static void remember(long value) {
    struct cell *cell = cell_new(value);
    cell->next = history;
    history = cell;
}

int main(void) {
    heap = track_heap_create("objects", TRACK_GC);
    for (long step = 0; step < 100000; step++) {
        if (step == 10000) track_mark("warm");
        long result = square(step);
        if (step % 100 == 0) remember(result);
    }
    collect();
    printf("%zu blocks, at most %zu bytes\n", blocks, most_used * sizeof(struct cell));
    return 0;
}
