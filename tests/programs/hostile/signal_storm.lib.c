#include "bump_allocator.h"
