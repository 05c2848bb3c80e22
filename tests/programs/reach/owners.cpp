// Loses almost nothing, and asks who holds the rest. The palette is retained by no other site, since both `cache` and
// `theme` lead to it. tests/tests/e2e/holders.rs checks the paths and the types.
//
// Memcheck and LeakSanitizer agree with the figures below.
// env: TRACK_SCAN=1
// exit: 0
// expect: site_table lost_bytes=0 lost_allocations=0 indirect_bytes=0 reachable_bytes=128 retained_bytes=103068
// expect: site_image lost_bytes=32 lost_allocations=1 indirect_bytes=0 reachable_bytes=320 retained_bytes=100320
// expect: site_pixels lost_bytes=10000 lost_allocations=1 indirect_bytes=10000 reachable_bytes=100000 retained_bytes=100000
// expect: site_note lost_bytes=0 lost_allocations=0 indirect_bytes=0 reachable_bytes=120 retained_bytes=2620
// expect: site_text lost_bytes=0 lost_allocations=0 indirect_bytes=0 reachable_bytes=2500 retained_bytes=2500
// expect: site_palette lost_bytes=0 lost_allocations=0 indirect_bytes=0 reachable_bytes=4096 retained_bytes=4096
// expect: site_theme lost_bytes=0 lost_allocations=0 indirect_bytes=0 reachable_bytes=16 retained_bytes=16
#include "case.h"

MALLOC_SITE(site_pixels)
MALLOC_SITE(site_text)
MALLOC_SITE(site_palette)
MALLOC_SITE(site_theme)

struct Entry {
    virtual ~Entry() {}
    long uses = 0;
};
struct Image : Entry {
    void *pixels, *palette;
    Image(void *pixels, void *palette) : pixels(pixels), palette(palette) {}
};
struct Note : Entry {
    void *text;
    explicit Note(void *text) : text(text) {}
};

SITE Entry **site_table() { Entry **p = new Entry *[16](); KEEP(p); return p; }
SITE Entry *site_image(void *pixels, void *palette) { Entry *p = new Image(pixels, palette); KEEP(p); return p; }
SITE Entry *site_note(void *text) { Entry *p = new Note(text); KEEP(p); return p; }

Entry **cache;
void **theme;

int main() {
    theme = static_cast<void **>(site_theme(16));
    theme[0] = site_palette(4096);
    cache = site_table();
    // The eleventh replaces the first.
    for (int i = 0; i < 11; i++) cache[i % 10] = site_image(site_pixels(10000), theme[0]);
    for (int i = 10; i < 15; i++) cache[i] = site_note(site_text(500));
}
