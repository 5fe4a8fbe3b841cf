#include "base/memory_limits.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/numeric.h"

/* These are the columns of /proc/self/statm that the two limits apply to. */
enum { ADDRESS_SPACE_COLUMN = 0, DATA_COLUMN = 5 };

static uint64_t limit_on(int resource)
{
    struct rlimit limit;
    bool is_set = getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
    return is_set ? limit.rlim_cur : UINT64_MAX;
}

/* Returns 0 where the system does not tell. */
static uint64_t bytes_in_use(int column)
{
    char text[160] = "", *next = text;
    int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    ssize_t length = read(file, text, sizeof text - 1);
    close(file);
    uint64_t pages = 0;
    for (int i = 0; length > 0 && i <= column; i++)
        pages = strtoull(next, &next, 10);
    return pages * (uint64_t)sysconf(_SC_PAGESIZE);
}

static bool leaves_enough(int resource, int column, uint64_t held, uint64_t more)
{
    uint64_t limit = limit_on(resource);
    if (limit == UINT64_MAX)
        return true;
    uint64_t used = bytes_in_use(column), reserve = fl_min_u64(held + more, limit / 4);
    return (used > held ? used : held) + more + reserve <= limit;
}

uint64_t fl_memory_limit(void)
{
    return fl_min_u64(limit_on(RLIMIT_AS), limit_on(RLIMIT_DATA));
}

bool fl_memory_can_spare(uint64_t held, uint64_t more)
{
    return leaves_enough(RLIMIT_AS, ADDRESS_SPACE_COLUMN, held, more) &&
           leaves_enough(RLIMIT_DATA, DATA_COLUMN, held, more);
}
