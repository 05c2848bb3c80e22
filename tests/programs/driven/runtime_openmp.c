// Makes the OpenMP runtime keep its threads and their teams. With an argument, it also leaks.
// build: -fopenmp
#include "case.h"
#include <omp.h>

SITE void site_region(void) { KEEP(malloc(10)); }
SITE void site_task(void) { KEEP(strdup("kept")); }
SITE void site_omp_alloc(void) { KEEP(omp_alloc(30, omp_default_mem_alloc)); }
SITE void site_omp_allocator(void) { KEEP(omp_init_allocator(omp_default_mem_space, 0, NULL)); }

int main(int count, char **arguments) {
    int leaks = count > 1;
    omp_set_num_threads(3);
#pragma omp parallel for schedule(dynamic)
    for (int i = 0; i < 40; i++) {
#pragma omp critical(named)
        if (leaks) site_region();
    }
#pragma omp parallel num_threads(4)
#pragma omp single
    for (int i = 0; i < 10; i++) {
#pragma omp task depend(inout : leaks)
        if (leaks) site_task();
    }
    if (leaks) site_omp_alloc(), site_omp_allocator();
}
