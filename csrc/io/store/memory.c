#include "io/store/memory.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory_limits.h"
#include "base/numeric.h"

enum { SMALLEST_BLOCK = 256 << 10 };

const void *fl_memory_store_get(FlMemoryStore *memory, FlHash key, FlArena *arena, size_t *size)
{
    FlPlace places[FL_TABLE_MATCHES];
    pthread_mutex_lock(&memory->lock);
    int count = fl_table_find(&memory->table, fl_store_record_tag(key), places);
    pthread_mutex_unlock(&memory->lock);

    while (count--) {
        FlPlace place = places[count];
        const FlStoreRecord *record = (void *)(memory->blocks[place.segment] + place.offset);
        if (fl_store_record_verify(record, place.size, key)) {
            void *copy = fl_arena_alloc(arena, record->size);
            *size = record->size;
            return copy ? memcpy(copy, record + 1, record->size) : NULL;
        }
    }
    return NULL;
}

/* Blocks grow with the store, so that a few hundred of them serve any cap. */
static bool add_block(FlMemoryStore *memory, uint32_t needed)
{
    uint64_t size = fl_min_u64(memory->allocated / 4, FL_MAX_VALUE_BYTES) + SMALLEST_BLOCK;
    size = fl_min_u64(size < needed ? needed : size, memory->cap - memory->allocated);
    if (size < needed || memory->block_count == FL_MEMORY_BLOCKS ||
        !fl_memory_can_spare(memory->allocated, size))
        return false;
    uint8_t *block = malloc(size);
    if (!block)
        return false;
    memory->blocks[memory->block_count++] = block;
    memory->allocated += size;
    memory->last_size = (uint32_t)size;
    memory->last_used = 0;
    return true;
}

bool fl_memory_store_put(FlMemoryStore *memory, uint32_t tag, const FlStoreRecord *header,
                         const void *value)
{
    uint32_t size = sizeof *header + header->size;
    pthread_mutex_lock(&memory->lock);
    bool has_room = size <= memory->last_size - memory->last_used || add_block(memory, size);
    if (has_room) {
        FlPlace place = {memory->block_count - 1, memory->last_used, size};
        uint8_t *record = memory->blocks[place.segment] + place.offset;
        memcpy(record, header, sizeof *header);
        if (header->size)
            memcpy(record + sizeof *header, value, header->size);
        memory->last_used += size;
        fl_table_insert(&memory->table, tag, place);
    }
    pthread_mutex_unlock(&memory->lock);
    return has_room;
}

void fl_memory_store_free(FlMemoryStore *memory)
{
    for (uint32_t i = 0; i < memory->block_count; i++)
        free(memory->blocks[i]);
    fl_table_free(&memory->table);
    pthread_mutex_destroy(&memory->lock);
}
