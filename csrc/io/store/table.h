/* This hash table leads from a key's tag to the places where its record may be. It takes about 16
 * bytes a record. It has no lock, so the owner must serialise all calls. */
#ifndef FL_IO_STORE_TABLE_H
#define FL_IO_STORE_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Shards grow one at a time, so growing neither pauses for long nor doubles the memory. */
#define FL_TABLE_SHARD_BITS 8
#define FL_TABLE_SHARDS (1 << FL_TABLE_SHARD_BITS)
#define FL_TABLE_SEGMENTS (UINT16_MAX + 1)
/* Keys may share a tag, and a key may be put again: the table keeps this many places a tag. */
#define FL_TABLE_MATCHES 8

typedef struct FlPlace {
    uint32_t segment; /* It is below FL_TABLE_SEGMENTS. */
    uint32_t offset;
    uint32_t size; /* It is below 2^31; the table rounds it up, by at most 0.1%. */
} FlPlace;

typedef struct FlTableSlot FlTableSlot;

typedef struct FlTableShard {
    FlTableSlot *slots;
    uint32_t capacity, count;
} FlTableShard;

/* All zeros is an empty table. */
typedef struct FlTable {
    FlTableShard shards[FL_TABLE_SHARDS];
} FlTable;

/* Makes room at once for about `count` more places. */
void fl_table_reserve(FlTable *table, size_t count);
/* `tag` must not be zero. When out of memory, the place is not added. */
void fl_table_insert(FlTable *table, uint32_t tag, FlPlace place);
/* Speeds up an insertion that follows soon. */
void fl_table_prefetch(const FlTable *table, uint32_t tag);
/* Returns how many places it wrote, as a rule the oldest first. */
int fl_table_find(const FlTable *table, uint32_t tag, FlPlace places[FL_TABLE_MATCHES]);
/* Removes the places in each segment whose flag is set. */
void fl_table_forget(FlTable *table, const bool segments[FL_TABLE_SEGMENTS]);
void fl_table_free(FlTable *table);

#endif
