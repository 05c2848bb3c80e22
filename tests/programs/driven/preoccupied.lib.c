// Preloaded, it lets any process of the user trace the program, also under Yama.
#include <sys/prctl.h>

__attribute__((constructor)) static void allow_tracer(void) { prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); }
