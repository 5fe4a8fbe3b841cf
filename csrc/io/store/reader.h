/* Finds and reads the records in a folder's segments, whoever wrote them. */
#ifndef FL_IO_STORE_READER_H
#define FL_IO_STORE_READER_H

#include <pthread.h>

#include "base/arena.h"
#include "base/hash.h"
#include "io/store/segment.h"
#include "io/store/table.h"

typedef struct FlKnownSegment FlKnownSegment;

/* The owner sets `folder` and `lock`, and zeroes the rest. Any thread may call fl_store_reader_get
 * at any time. The owner makes the other calls one at a time. */
typedef struct FlStoreReader {
    const char *folder;
    pthread_mutex_t lock; /* It guards all below, and is never held while waiting for the disk. */
    FlTable table;
    FlKnownSegment *segments; /* These are numbered as in the table's places. */
    uint32_t segment_count;
    uint32_t last_noted; /* fl_store_reader_note is likely to mean this segment. */
    unsigned open_files, max_open_files;
} FlStoreReader;

const void *fl_store_reader_get(FlStoreReader *reader, FlHash key, FlArena *arena, size_t *size);

/* Reads the entries that a listing of the folder shows to be new. It overwrites the listing's
 * counts of entries. */
void fl_store_reader_refresh(FlStoreReader *reader, FlSegmentList *list);
/* Adds entry `number` of a segment, which this process has just written, to the table. */
void fl_store_reader_note(FlStoreReader *reader, uint64_t id, uint64_t number,
                          FlSegmentEntry entry);

/* Called in a forked child, to forget the parent's threads that were reading. */
void fl_store_reader_forked(FlStoreReader *reader);
void fl_store_reader_free(FlStoreReader *reader);

#endif
