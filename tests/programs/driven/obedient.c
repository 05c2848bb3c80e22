// Blocks in read() between commands of one letter, and answers each with its number and its pid.
// build: -Wl,-z,lazy
#include "case.h"
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>

MALLOC_SITE(site_old)
MALLOC_SITE(site_kept)
MALLOC_SITE(site_churned)

SITE void site_in_libc(void) { KEEP(strdup("eleven long")); }
SITE void site_resized(void) { free(realloc(calloc(3, 10), 500)); }
SITE void site_mapped(void) { KEEP(mmap(NULL, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)); }

static void *(*volatile allocate_by_pointer)(size_t) = malloc;
SITE void site_by_pointer(void) { KEEP(allocate_by_pointer(77)); }

static void use_plugin(void) {
    void *plugin = dlopen("libobedient.lib.so", RTLD_LAZY);
    CHECK(plugin);
    ((void (*)(void))dlsym(plugin, "site_plugin"))();
    // The plugin's slots are redirected and restored with the program's.
    CHECK(((void *(*)(void))dlsym(plugin, "plugin_free"))() == free);
}

// What a pointer in data, the GOT and a look-up give for the allocator.
static void show_bindings(void) {
    dprintf(2, "%p %p %p\n", allocate_by_pointer, free, dlsym(RTLD_DEFAULT, "calloc"));
}

// The parent only waits, and the child takes the commands.
static void hand_over_to_child(void) {
    pid_t child = fork();
    if (child != 0) {
        reap(child);
        exit(0);
    }
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
}

int main(int argc, char **argv) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    void *old = site_old(1000);
    char command = 0;
    for (int step = argc > 1 ? atoi(argv[1]) : 0; command != 'q'; step++) {
        char line[64];
        CHECK(write(1, line, snprintf(line, sizeof line, "step %d in %d.\n", step, getpid())) > 0);
        CHECK(read(0, &command, 1) == 1);
        switch (command) {
        case 'k': leak(site_kept, 10, 100); break;
        case 'c': churn(site_churned, 1000, 24); break;
        case 'o': free(old); break;
        case 'v': site_in_libc(), site_resized(), site_mapped(), site_by_pointer(); break;
        case 'p': use_plugin(); break;
        case 'b': show_bindings(); break;
        case 'f': hand_over_to_child(); break;
        case 'h': CHECK(chmod("trace.gz", 0) == 0 && (getuid() != 0 || setuid(65534) == 0)); break;
        case 'n': CHECK(prctl(PR_SET_DUMPABLE, 0) == 0); break;
        case 'd': CHECK(prctl(PR_SET_DUMPABLE, 1) == 0); break;
        case 'x':
            snprintf(line, sizeof line, "%d", step + 1);
            CHECK(execl(argv[0], argv[0], line, NULL) == 0);
        }
    }
    return 0;
}
