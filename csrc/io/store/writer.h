/* Appends this process's records to a segment of its own. Nothing is buffered: data loader
 * workers end without running exit handlers, and would lose what they had kept back. */
#ifndef FL_IO_STORE_WRITER_H
#define FL_IO_STORE_WRITER_H

#include "io/store/reader.h"
#include "io/store/record.h"

/* The owner sets the first five fields, zeroes the rest, and makes one call at a time. */
typedef struct FlStoreWriter {
    const char *folder;
    uint64_t cap;
    bool is_private;
    time_t keeps_since;    /* It is as fl_store_find_space takes it. */
    FlStoreReader *reader; /* It is told of each record. */

    bool has_segment;
    uint64_t id;
    int files[FL_SEGMENT_FILES];
    uint64_t values_size, entries;

    uint64_t allowance; /* This many bytes may be written until `next_listing`. */
    uint64_t max_file_size;
    int64_t next_listing;
    uint64_t refused; /* This size did not fit. No such size is tried until `next_listing`. */
    bool keeps_idle;  /* Only `keeps_since` kept it from evicting for that size. */
} FlStoreWriter;

/* Makes room on disk for a record of `size` bytes, its header included. Returns false if there is
 * no room. */
bool fl_store_writer_make_room(FlStoreWriter *writer, uint64_t size);
/* Returns false if the record cannot go to disk. */
bool fl_store_writer_put(FlStoreWriter *writer, uint32_t tag, const FlStoreRecord *header,
                         const void *value);
void fl_store_writer_flush(FlStoreWriter *writer);
/* Closes the segment, which is never written again. A later put starts another. */
void fl_store_writer_close(FlStoreWriter *writer);

#endif
