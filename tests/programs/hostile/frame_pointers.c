// Allocates through generated code that keeps the frame pointer, on the first thread and on another.
// Then the frame pointer leads to a frame that is made up in a mapping, before and after that is unmapped.
// exit: 0
// expect: site_on_main allocations=1001 leaked_bytes=40
// expect: site_on_thread allocations=1001 leaked_bytes=50
// expect: site_misled allocations=2000
// stack: site_on_main < through_generated < main
// stack: site_on_thread < through_generated < worker
// warns: generated_code
#include "case.h"
#include <pthread.h>
#include <sys/mman.h>

MALLOC_SITE(site_on_main)
MALLOC_SITE(site_on_thread)
MALLOC_SITE(site_misled)

// Both are void *call(size_t size, site_fn target, void *frame_pointer).
static const unsigned char code[][9] = {
    // push %rbp; mov %rsp, %rbp; call *%rsi; pop %rbp; ret
    {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3},
    // push %rbp; mov %rdx, %rbp; call *%rsi; pop %rbp; ret
    {0x55, 0x48, 0x89, 0xd5, 0xff, 0xd6, 0x5d, 0xc3},
};
typedef void *(*call_fn)(size_t, site_fn, void *);
static call_fn honest, misleading;

FRAME void through_generated(site_fn site, size_t size) {
    for (int i = 0; i < 1000; i++) free(honest(size, site, NULL));
    CHECK(honest(size, site, NULL));
}

FRAME void *worker(void *unused) {
    through_generated(site_on_thread, 50);
    KEEP(unused);
    return NULL;
}

int main(void) {
    char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void **frame = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED && frame != MAP_FAILED);
    memcpy(page, code, sizeof code);
    CHECK(mprotect(page, 4096, PROT_READ | PROT_EXEC) == 0);
    honest = (call_fn)page;
    misleading = (call_fn)(page + sizeof code[0]);

    through_generated(site_on_main, 40);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, worker, NULL) == 0 && pthread_join(thread, NULL) == 0);

    frame[0] = frame;
    frame[1] = page + 6;
    for (int i = 0; i < 2000; i++) {
        if (i == 1000) CHECK(mprotect(frame, 4096, PROT_NONE) == 0);
        free(misleading(8, site_misled, frame));
    }
    puts("no fault");
    return 0;
}
