#include "base/memory_limits.h"

#include <sys/resource.h>

#include "base/numeric.h"
#include "base/system.h"

static uint64_t limit_on(int resource)
{
    struct rlimit limit;
    bool is_set = getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
    return is_set ? limit.rlim_cur : UINT64_MAX;
}

static bool leaves_enough(int resource, uint64_t held, uint64_t more)
{
    uint64_t limit = limit_on(resource);
    if (limit == UINT64_MAX)
        return true;
    uint64_t used = fl_system()->bytes_in_use(resource),
             reserve = fl_min_u64(held + more, limit / 4);
    return (used > held ? used : held) + more + reserve <= limit;
}

uint64_t fl_memory_limit(void)
{
    return fl_min_u64(limit_on(RLIMIT_AS), limit_on(RLIMIT_DATA));
}

bool fl_memory_can_spare(uint64_t held, uint64_t more)
{
    return leaves_enough(RLIMIT_AS, held, more) && leaves_enough(RLIMIT_DATA, held, more);
}
