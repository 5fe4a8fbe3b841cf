/* Reads byte ranges of large files through one pool of descriptors for the whole process. All
 * functions are thread-safe, and keep working in a forked child. */
#ifndef FL_IO_RANGE_H
#define FL_IO_RANGE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/arena.h"
#include "base/status.h"

/* A stamp records a file's status when its offsets were found, so that a later change shows. */
typedef struct FlStamp {
    uint64_t size;
    /* Its content and its status last changed at these times, in nanoseconds. */
    int64_t modified, changed;
    uint64_t inode;
} FlStamp;

typedef struct FlExtent {
    uint64_t offset, size;
} FlExtent;

static inline bool fl_extent_contains(FlExtent outer, FlExtent inner)
{
    return inner.offset >= outer.offset && inner.size <= outer.size &&
           inner.offset - outer.offset <= outer.size - inner.size;
}

typedef struct FlRange {
    const char *path;
    FlStamp stamp;
    FlExtent wanted;
    /* In a TFRecord file this is the payload that holds `wanted`, and its checksum follows it. In
     * other files it is empty. */
    FlExtent checked;
} FlRange;

typedef enum FlRangeResult {
    FL_RANGE_READ,
    FL_RANGE_FAILED,  /* errno says why. */
    FL_RANGE_CHANGED, /* The file no longer has the stamp. */
    FL_RANGE_CORRUPT, /* The checksum is wrong. */
} FlRangeResult;

FlStamp fl_stamp_of(const struct stat *status);

/* Returns whether `wanted` lies within `checked`, and both within the file. The functions below
 * need a valid range. */
bool fl_range_is_valid(const FlRange *range);

/* Returns the extent that must be read: `wanted`, or the whole payload and its checksum if the
 * range is checked. */
FlExtent fl_range_reach(const FlRange *range);
FlRangeResult fl_read_reach(const FlRange *range, uint8_t *buffer);

/* Reads into the arena. FL_SLACK bytes around the data may be touched, but it is not aligned.
 * Declines a range that is unreadable, changed, corrupt or longer than `limit`: Python then
 * reads it, and says why. */
FlStatus fl_read_range(const FlRange *range, size_t limit, FlArena *arena, const uint8_t **data,
                       size_t *size);

#endif
