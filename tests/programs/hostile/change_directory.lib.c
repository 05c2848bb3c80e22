// Known to the loader only by a relative path.
#include "case.h"

MALLOC_SITE(site_plugin)
