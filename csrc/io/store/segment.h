/* A store's folder holds segments. A segment is two files, which only their creator writes to,
 * and only at the end, so no file system has to lock anything:
 *
 *     ID.fastloader-v1.values    records, back to back
 *     ID.fastloader-v1.keys      one FlSegmentEntry for each, written after it
 *
 * ID is 16 hexadecimal digits. The name carries the format's version, and marks a file as ours
 * however damaged it is. A file with any other name is never opened or deleted. */
#ifndef FL_IO_STORE_SEGMENT_H
#define FL_IO_STORE_SEGMENT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

typedef enum FlSegmentFile { FL_SEGMENT_VALUES, FL_SEGMENT_KEYS, FL_SEGMENT_FILES } FlSegmentFile;

typedef struct FlSegmentEntry {
    uint32_t tag;
    uint32_t offset, size; /* These locate the record, its header included. */
} FlSegmentEntry;

/* Describes a segment at the time of a listing. A missing file counts as empty. */
typedef struct FlSegmentInfo {
    uint64_t id;
    uint64_t bytes; /* It sums both files. */
    uint64_t entries;
    time_t written_at; /* This is the keys' modification time. */
    time_t used_at;    /* This is the later of both files' times: readers touch the values. */
} FlSegmentInfo;

typedef struct FlSegmentList {
    FlSegmentInfo *segments; /* They are sorted by id, and the caller frees them. */
    size_t count;
    uint64_t bytes;
} FlSegmentList;

/* Lists a folder's segments. A missing folder counts as empty. On failure, errno is set and the
 * list is empty. */
bool fl_segment_list(const char *folder, FlSegmentList *list);
FlSegmentInfo *fl_segment_find(const FlSegmentList *list, uint64_t id);

/* Works like open(2) with `flags`. A file that it creates is the owner's alone. */
int fl_segment_open(const char *folder, uint64_t id, FlSegmentFile file, int flags);
/* Of several processes that delete a file at once, one succeeds. Sets errno on failure. */
bool fl_segment_unlink(const char *folder, uint64_t id, FlSegmentFile file);
/* Deletes both files, and returns true if neither is left. */
bool fl_segment_remove(const char *folder, uint64_t id);

/* Reads up to `capacity` entries from number `*next` on, and moves that past them. Returns how
 * many it kept: those that no writer can have made are dropped. */
size_t fl_segment_read_entries(int keys, uint64_t *next, FlSegmentEntry *entries, size_t capacity);

#endif
