#include "hostile/dl_reuse.lib2.c"
