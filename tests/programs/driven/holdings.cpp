// Has one of each thing that the page shows of a scan, and a child with a loss of its own.
// It says when it is ready, and then loses a block for each line that it reads.
#include "../case.h"

#include <new>

MALLOC_SITE(site_table)
MALLOC_SITE(site_entry)
MALLOC_SITE(site_shared)
MALLOC_SITE(site_orphan)
MALLOC_SITE(site_leaf)
MALLOC_SITE(site_burst)
MALLOC_SITE(site_receipt)
MALLOC_SITE(site_object)
MALLOC_SITE(site_child)
MALLOC_SITE(site_later)

struct Node {
    virtual ~Node() {}
    void *next = nullptr;
};
struct Peer : Node {};
struct Link : Node {};

enum { RECEIPTS = 600, PER_RECEIPT = 3 };

void *registry, *spare, *receipts, *burst[RECEIPTS * PER_RECEIPT];

static void *pointing_to(void *next, site_fn site, size_t size) {
    void **block = (void **)memset(site(size), 0, size);
    block[0] = next;
    KEEP(block);
    return block;
}

template <typename T> static T *object() {
    return new (memset(site_object(64), 0, 64)) T;
}

// The registry holds a table, and that a list of 50 entries. The list ends in a block that `spare` holds too.
FRAME void hold() {
    void *list = spare = pointing_to(nullptr, site_shared, 7000);
    for (int i = 0; i < 50; i++) list = pointing_to(list, site_entry, 1000);
    registry = pointing_to(list, site_table, 300);
}

FRAME void lose() {
    for (int i = 0; i < 10; i++) {
        Node *peer = object<Peer>(), *link = object<Link>();
        peer->next = link;
        link->next = peer;
        KEEP(peer);
    }
    for (int i = 0; i < 3; i++) pointing_to(pointing_to(nullptr, site_leaf, 5000), site_orphan, 40);
}

// Leaves one small block in every 3 KB.
FRAME void fragment() {
    for (int i = 0; i < RECEIPTS * PER_RECEIPT; i++) {
        burst[i] = pointing_to(nullptr, site_burst, 1000);
        if (i % PER_RECEIPT == 0) receipts = pointing_to(receipts, site_receipt, 24);
    }
    for (void *&block : burst) {
        free(block);
        block = nullptr;
    }
}

FRAME void wipe_stack() {
    char below[16384];
    memset(below, 0, sizeof below);
    KEEP(below);
}

int main() {
    pid_t child = fork();
    if (child == 0) {
        leak(site_child, 2, 900);
        wipe_stack();
        exit(0);
    }
    reap(child);
    hold();
    lose();
    fragment();
    char line[8];
    for (;;) {
        wipe_stack();
        dprintf(1, "ready\n");
        if (read(0, line, sizeof line) <= 0) return 0;
        leak(site_later, 1, 100000);
    }
}
