/* Prints addresses as a trace holds them: the module, and the place in its file. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>

void probe_at(const char *label, const char *address) {
    Dl_info info;
    struct link_map *module;
    dladdr1(address, &info, (void **)&module, RTLD_DL_LINKMAP);
    printf("%s %lu %s\n", label, (unsigned long)address - module->l_addr, module->l_name);
}

void probe(const char *label) { probe_at(label, (char *)__builtin_return_address(0) - 1); }
