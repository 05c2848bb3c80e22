// Has many sites, two slow leaks and several kinds of frame. Then each `a` or `b` puts that side ahead of the other.
#include "case.h"
#include <track.h>
#include <utility>
#include <vector>

MALLOC_SITE(site_a)
MALLOC_SITE(site_b)
MALLOC_SITE(site_image)
MALLOC_SITE(site_loaded)
MALLOC_SITE(site_sorting)
MALLOC_SITE(site_guessed)
MALLOC_SITE(site_deep)
MALLOC_SITE(site_drip)
MALLOC_SITE(site_with_a_name_so_long_that_it_fills_its_cell_of_the_table_and_leaves_no_room_for_anything_else)
MALLOC_SITE(site_whose_name_is_too_long_for_one_line_of_the_legend)

// This comment is wider than the panel that shows the lines around the site below, so those lines scroll sideways there.
MALLOC_SITE(site_shared)

FRAME void from_a(size_t size) { KEEP(site_shared(size)); }
FRAME void from_b(size_t size) { KEEP(site_shared(size)); }
FRAME void load(void) { KEEP(site_loaded(3 << 20)); }
FRAME void load_all_images(void) { KEEP(site_image(90000)); }

// It keeps the frame pointer, and has no unwind table.
extern "C" void *without_table(size_t size, site_fn target);
asm(".text; .type without_table, @function; without_table:"
    "push %rbp; mov %rsp, %rbp; call *%rsi; pop %rbp; ret; .size without_table, . - without_table");

FRAME void guessed_caller(void) {
    KEEP(__builtin_frame_address(0));
    KEEP(without_table(80000, site_guessed));
}

FRAME int compare(const void *, const void *) {
    KEEP(site_sorting(70000));
    return 0;
}

FRAME void descend(int depth) {
    if (depth == 0) KEEP(site_deep(2 << 20));
    else descend(depth - 1);
    KEEP(depth);
}

FRAME void fill_list(void) {
    static std::vector<char> list;
    list.resize(500000);
}

template <int N> __attribute__((noipa)) void site_flat() { KEEP(malloc(30000 + N)); }
template <int... N> void flat_sites(std::integer_sequence<int, N...>) { (site_flat<N>(), ...); }

int main(int argc, char **) {
    int pair[2] = {0, 0};
    qsort(pair, 2, sizeof *pair, compare);
    flat_sites(std::make_integer_sequence<int, 80>());
    load();
    load_all_images();
    guessed_caller();
    descend(50);
    fill_list();
    KEEP(site_whose_name_is_too_long_for_one_line_of_the_legend(1 << 20));
    KEEP(site_with_a_name_so_long_that_it_fills_its_cell_of_the_table_and_leaves_no_room_for_anything_else(100000));
    track_mark("every table is loaded, and the first request may come");
    for (int step = 0; argc > 1 && step < 150; step++) {
        KEEP(site_with_a_name_so_long_that_it_fills_its_cell_of_the_table_and_leaves_no_room_for_anything_else(300));
        KEEP(site_drip(100));
        usleep(10000);
    }
    CHECK(write(1, "ready\n", 6) == 6);
    char command;
    for (size_t size = 4 << 20; read(0, &command, 1) == 1; size *= 2) {
        KEEP((command == 'a' ? site_a : site_b)(size));
        (command == 'a' ? from_a : from_b)(size / 4);
    }
}
