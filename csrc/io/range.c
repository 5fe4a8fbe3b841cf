#include "io/range.h"

#include "base/system.h"
#include "io/crc32c.h"
#include "io/descriptors.h"
#include "io/file.h"

static int64_t nanoseconds(struct timespec time)
{
    /* The arithmetic is unsigned, since a file may claim a time that overflows. */
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + time.tv_nsec);
}

FlStamp fl_stamp_of(const struct stat *status)
{
    return (FlStamp){(uint64_t)status->st_size, nanoseconds(FL_MODIFIED_AT(*status)),
                     nanoseconds(FL_CHANGED_AT(*status)), status->st_ino};
}

/* Another file of the same size and date differs in both inode and status time. Neither tells
 * alone: network file systems may renumber their inodes, and chmod or a new link changes the
 * status. */
static bool is_same_file(FlStamp a, FlStamp b)
{
    return a.size == b.size && a.modified == b.modified &&
           (a.inode == b.inode || a.changed == b.changed);
}

bool fl_range_is_valid(const FlRange *range)
{
    FlExtent file = {0, range->stamp.size};
    if (file.size > INT64_MAX)
        return false;
    if (!range->checked.size)
        return fl_extent_contains(file, range->wanted);
    return fl_extent_contains(file, range->checked) &&
           fl_extent_contains(file, fl_range_reach(range)) &&
           fl_extent_contains(range->checked, range->wanted);
}

FlExtent fl_range_reach(const FlRange *range)
{
    if (!range->checked.size)
        return range->wanted;
    return (FlExtent){range->checked.offset, range->checked.size + FL_CHECKSUM_SIZE};
}

/* The stamp is compared after reading, since a write changes the time before the bytes. */
static FlRangeResult read_stamped(int file, const FlRange *range, uint8_t *buffer, bool *unlinked)
{
    FlExtent reach = fl_range_reach(range);
    ssize_t count = fl_read_at(file, buffer, reach.size, reach.offset);
    struct stat status;
    if (count < 0 || fstat(file, &status) != 0)
        return FL_RANGE_FAILED;
    *unlinked = status.st_nlink == 0;
    bool same = is_same_file(fl_stamp_of(&status), range->stamp);
    return same && (uint64_t)count == reach.size ? FL_RANGE_READ : FL_RANGE_CHANGED;
}

static FlRangeResult read_pooled(const FlRange *range, uint8_t *buffer)
{
    for (bool fresh = false;; fresh = true) {
        FlLease lease;
        if (!fl_lease_descriptor(range->path, fresh, &lease))
            return FL_RANGE_FAILED;
        bool unlinked = false;
        FlRangeResult result = read_stamped(lease.file, range, buffer, &unlinked);
        bool sound = result == FL_RANGE_READ && !unlinked;
        fl_return_descriptor(&lease, sound);
        /* An old descriptor may belong to a file that has since been replaced, or be stale on
         * NFS. */
        if (sound || lease.is_fresh)
            return result;
    }
}

FlRangeResult fl_read_reach(const FlRange *range, uint8_t *buffer)
{
    FlRangeResult result = read_pooled(range, buffer);
    if (result == FL_RANGE_READ && range->checked.size &&
        !fl_checksum_follows(buffer, range->checked.size))
        return FL_RANGE_CORRUPT;
    return result;
}

FlStatus fl_read_range(const FlRange *range, size_t limit, FlArena *arena, const uint8_t **data,
                       size_t *size)
{
    FlExtent reach = fl_range_reach(range);
    if (reach.size > limit)
        return FL_DECLINED;
    uint8_t *buffer = fl_arena_alloc(arena, reach.size);
    if (!buffer)
        return FL_NO_MEMORY;
    if (fl_read_reach(range, buffer) != FL_RANGE_READ)
        return FL_DECLINED;
    *data = buffer + (range->wanted.offset - reach.offset);
    *size = range->wanted.size;
    return FL_OK;
}
