// Holds and loses blocks as the letters on its input say. It is a scripted child: see tests/src/scripted_child.rs.
#include "case.h"
#include <track.h>

struct node {
    struct node *next;
    void *payload;
};

struct node *cache;
void *settings;

MALLOC_SITE(site_settings)
MALLOC_SITE(site_value)
MALLOC_SITE(site_victim)
MALLOC_SITE(site_owner)
MALLOC_SITE(site_ring)

// One list is allocated on two lines, so what the function retains is not the sum of what they do.
SITE void site_entries(void) {
    for (int i = 0; i < 5; i++) {
        struct node *one = malloc(sizeof *one);
        struct node *other = malloc(sizeof *other);
        *one = (struct node){cache, site_value(1000)};
        *other = (struct node){one, site_value(1000)};
        cache = other;
    }
}

FRAME void lose_owner(void) {
    struct node *owner = site_owner(sizeof *owner);
    *owner = (struct node){NULL, site_victim(4000)};
    KEEP(owner);
}

FRAME void lose_ring(void) {
    struct node *one = site_ring(sizeof *one), *other = site_ring(sizeof *other);
    *one = (struct node){other, NULL};
    *other = (struct node){one, site_victim(9000)};
    KEEP(one);
}

// No stale word of the stack may hold a block.
FRAME void wipe_stack(void) {
    char dead[1 << 16];
    explicit_bzero(dead, sizeof dead);
}

int main(void) {
    settings = site_settings(300);
    for (int step = 0;; step++) {
        char line[64], order;
        CHECK(write(STDOUT_FILENO, line, snprintf(line, sizeof line, "step %d in %d.\n", step, getpid())) > 0);
        if (read(STDIN_FILENO, &order, 1) != 1 || order == 'q') return 0;
        if (order == 'c') site_entries();
        if (order == 'd') cache = NULL;
        if (order == 'o') lose_owner();
        if (order == 'r') lose_ring();
        if (order == '1' || order == '2') track_scan((char[]){order, 0});
        if (order == 'm') track_mark("m");
        wipe_stack();
    }
}
