/* The index of one shard has an entry for each sample, which says where its fields are. It is kept
 * in the store, so docs/internals/stored-formats.md fixes its layout. */
#ifndef FL_IO_SHARD_INDEX_H
#define FL_IO_SHARD_INDEX_H

#include "io/buffer.h"
#include "io/range.h"

/* Values up to this size, such as class labels, are kept in the index itself. */
#define FL_INDEX_MAX_KEPT 24

typedef enum FlItemKind {
    FL_ITEM_SPAN,
    FL_ITEM_BYTES,
    FL_ITEM_FLOATS,   /* This is a FloatList message. */
    FL_ITEM_INTEGERS, /* This is an Int64List message. */
    /* This is a longer list in an Example; in a tar, a member without plain content. */
    FL_ITEM_OTHER,
    FL_ITEM_REPEATED, /* This is a second member of the same name. */
    FL_ITEM_KINDS,
} FlItemKind;

/* An item is one field of one sample. */
typedef struct FlItem {
    uint64_t name; /* This is its number among the shard's fields. */
    FlItemKind kind;
    FlExtent span;       /* It lies in the file. For a value that is kept, only the size is set. */
    const uint8_t *kept; /* It is NULL for other kinds. */
} FlItem;

typedef struct FlEntry {
    /* This is a TFRecord's payload; in a tar, the first header, with a size of 0. */
    FlExtent record;
    const uint8_t *key;
    size_t key_size;
    const uint8_t *items, *end;
} FlEntry;

typedef struct FlIndex {
    const uint8_t *entries;
    size_t entries_size;
    const uint8_t *ends; /* Each entry's end takes 32 bits here. */
    size_t count;
} FlIndex;

typedef struct FlIndexWriter {
    FlBuffer entries, ends;
} FlIndexWriter;

/* An entry is begun, its items are added to `entries`, and it is ended. Only the last step reports
 * a lack of memory. */
void fl_entry_begin(FlIndexWriter *writer, FlExtent record, const void *key, size_t key_size);
bool fl_item_write(FlBuffer *buffer, const FlItem *item);
bool fl_entry_end(FlIndexWriter *writer);
void fl_index_writer_free(FlIndexWriter *writer);

/* These fail on what is malformed. Items are read while `*at` is before the end. */
bool fl_index_entry(const FlIndex *index, size_t number, FlEntry *entry);
bool fl_item_read(const uint8_t **at, const uint8_t *end, FlItem *item);

/* Copies the index without the fields that are not wanted. `serves` has a mask for each name: the
 * bits of `needed` that it satisfies. An entry that does not satisfy all stays whole, so that an
 * error can say what it has. Fails if the index is malformed or memory is lacking. */
bool fl_index_narrow(const FlIndex *index, const uint64_t *serves, size_t names, uint64_t needed,
                     FlIndexWriter *writer);

#endif
