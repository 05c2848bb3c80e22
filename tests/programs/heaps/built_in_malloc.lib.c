#include "hostile/dl_reuse.lib.c"
