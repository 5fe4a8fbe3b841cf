#include "io/store/space.h"

#include <stdlib.h>
#include <sys/statvfs.h>

#include "base/numeric.h"

/* Only idle segments are evicted. A dataset that is larger than the cap keeps using all of its
 * segments, so the part that fits stays, instead of each value being evicted before its next
 * use. */
enum { IDLE_SECONDS = 600 };
/* Writers that looked at the same moment may pass the cap together, by up to this part of it. */
enum { TOLERANCE_DIVISOR = 16 };
enum { SHARE_DIVISOR = 64, LARGEST_SHARE = 16 << 20 };

/* Returns the most that the folder may hold if it leaves a tenth of the disk free, or 4 GiB if
 * less. */
static uint64_t disk_limit(const char *folder, uint64_t used)
{
    struct statvfs disk;
    if (statvfs(folder, &disk) || !disk.f_blocks) /* Some file systems do not say. */
        return UINT64_MAX;
    uint64_t reserve = fl_min_u64((uint64_t)disk.f_blocks * disk.f_frsize / 10, UINT64_C(4) << 30);
    uint64_t reachable = used + (uint64_t)disk.f_bavail * disk.f_frsize;
    return reachable - fl_min_u64(reachable, reserve);
}

static int newest_first(const void *first, const void *second)
{
    time_t a = ((const FlSegmentInfo *)first)->used_at;
    time_t b = ((const FlSegmentInfo *)second)->used_at;
    return (a < b) - (a > b);
}

bool fl_store_is_idle(const FlSegmentInfo *segment)
{
    return segment->used_at <= time(NULL) - IDLE_SECONDS;
}

uint64_t fl_store_find_space(const char *folder, uint64_t cap, time_t keeps_since,
                             FlSegmentList *list, uint64_t needed)
{
    uint64_t limit = fl_min_u64(cap, disk_limit(folder, list->bytes));
    if (needed > limit)
        return 0;
    bool far_over_cap = list->bytes > cap && list->bytes - cap > cap / TOLERANCE_DIVISOR;

    if (list->count)
        qsort(list->segments, list->count, sizeof *list->segments, newest_first);
    while (list->count && list->bytes + needed > limit) {
        const FlSegmentInfo *oldest = &list->segments[list->count - 1];
        bool is_busy = !fl_store_is_idle(oldest);
        if (keeps_since ? is_busy || oldest->used_at >= keeps_since
                        : is_busy && !(far_over_cap && list->bytes > cap))
            break;
        if (fl_segment_remove(folder, oldest->id))
            list->bytes -= oldest->bytes;
        list->count--;
    }
    if (list->bytes + needed > limit)
        return 0;
    uint64_t share = fl_min_u64((limit - list->bytes) / SHARE_DIVISOR, LARGEST_SHARE);
    return share < needed ? needed : share;
}
