// A small JIT that lists its code as its argument says, and uses one address for two functions without a pause.
#include "case.h"
#include <sys/mman.h>

// push %rbp; mov %rsp, %rbp; nop or cld; call *%rsi; pop %rbp; ret
static unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0x90, 0xff, 0xd6, 0x5d, 0xc3};
static const char *mode;
static char path[64];
static FILE *list;

static int is(const char *name) { return !strcmp(mode, name); }

static void tell(const void *address, const char *name) {
    if (is("dump")) {
        uint64_t size = 56 + strlen(name) + 1 + sizeof code;
        uint64_t record[] = {size << 32, 0, 0, (uintptr_t)address, (uintptr_t)address, sizeof code, 0};
        fwrite(record, sizeof record, 1, list);
        fwrite(name, strlen(name) + 1, 1, list);
        fwrite(code, sizeof code, 1, list);
    } else {
        fprintf(list, "%lx %zx %s\n", (uintptr_t)address, sizeof code, name);
    }
    if (!is("late")) fflush(list);
}

FRAME void run(char *address, const char *name, size_t size) {
    memcpy(address, code, sizeof code);
    if (name) tell(address, name);
    for (int i = 0; i < 1000; i++) CHECK(((void *(*)(size_t, site_fn))address)(size, malloc));
}

int main(int count, char **arguments) {
    CHECK(count == 2);
    mode = arguments[1];
    char *page = (char *)0x10000000;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    CHECK(mmap(page, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, flags, -1, 0) == page);
    snprintf(path, sizeof path, is("dump") ? "jit-%d.dump" : "/tmp/perf-%d.map", getpid());
    CHECK(list = fopen(path, is("append") ? "a" : "w+"));
    if (is("foreign")) CHECK(fchown(fileno(list), 65534, 65534) == 0);
    if (is("dump")) {
        uint32_t header[10] = {0x4a695444, 1, sizeof header, 62, 0, getpid()};
        fwrite(header, sizeof header, 1, list);
        CHECK(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, fileno(list), 0) != MAP_FAILED);
    }

    run(page, is("append") ? NULL : "lasting", 1);
    run(page + 64, "replaced", 2);
    run(page + 64, "replacing", 4);
    // Code that is never listed, and then other code in its place.
    run(page + 128, NULL, 8);
    code[4] = 0xfc;
    run(page + 128, "latecomer", 16);
    fclose(list);
    puts(path);
    return 0;
}
