/* Holds the values that cannot go to disk. Once it is full it takes no more: every epoch visits
 * every key, so evicting would only swap one useful value for another. */
#ifndef FL_IO_STORE_MEMORY_H
#define FL_IO_STORE_MEMORY_H

#include <pthread.h>

#include "base/arena.h"
#include "io/store/record.h"
#include "io/store/table.h"

#define FL_MEMORY_BLOCKS 1024

/* The owner sets `lock` and `cap`, and zeroes the rest. Records never move or change. */
typedef struct FlMemoryStore {
    pthread_mutex_t lock; /* It guards all below. */
    uint64_t cap, allocated;
    FlTable table;
    uint8_t *blocks[FL_MEMORY_BLOCKS];
    uint32_t block_count;
    uint32_t last_size, last_used; /* These describe the last block. */
} FlMemoryStore;

const void *fl_memory_store_get(FlMemoryStore *memory, FlHash key, FlArena *arena, size_t *size);
/* Returns false if there is no room. */
bool fl_memory_store_put(FlMemoryStore *memory, uint32_t tag, const FlStoreRecord *header,
                         const void *value);
void fl_memory_store_free(FlMemoryStore *memory);

#endif
