#include "base/system.h"

#include <stdlib.h>
#include <string.h>

static const FlSystem *in_use = &fl_posix;

#ifdef __linux__
__attribute__((constructor)) static void choose(void)
{
    const char *name = getenv("_FASTLOADER_SYSTEM");
    if (!name || strcmp(name, fl_posix.name) != 0)
        in_use = &fl_linux;
}
#endif

const FlSystem *fl_system(void)
{
    return in_use;
}
