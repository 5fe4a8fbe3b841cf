/* Finds and reads the records in a folder's segments, whoever wrote them. */
#ifndef FL_IO_STORE_READER_H
#define FL_IO_STORE_READER_H

#include <pthread.h>

#include "base/arena.h"
#include "base/hash.h"
#include "io/store/segment.h"
#include "io/store/table.h"

typedef struct FlKnownSegment FlKnownSegment;

/* Starts as zeros, but for `folder` and `lock`. Any thread may get at any time. The owner makes
 * the other calls one at a time. */
typedef struct FlStoreReader {
    const char *folder;
    pthread_mutex_t lock; /* guards all below; never held while waiting for the disk */
    FlTable table;
    FlKnownSegment *segments; /* numbered as in the table's places */
    uint32_t segment_count;
    uint32_t last_noted; /* the segment that fl_store_reader_note is likely to mean */
    unsigned open_files, max_open_files;
} FlStoreReader;

const void *fl_store_reader_get(FlStoreReader *reader, FlHash key, FlArena *arena, size_t *size);

/* Catches up with a listing of the folder, whose entry counts it uses up. */
void fl_store_reader_refresh(FlStoreReader *reader, FlSegmentList *list);
/* Takes in entry number `number` of a segment, which this process has just written. */
void fl_store_reader_note(FlStoreReader *reader, uint64_t id, uint64_t number,
                          FlSegmentEntry entry);

/* In a forked child, the threads that were reading are gone. */
void fl_store_reader_forked(FlStoreReader *reader);
void fl_store_reader_free(FlStoreReader *reader);

#endif
