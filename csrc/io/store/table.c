/* The table uses linear probing. A tag's top bits choose the shard, and the rest its first slot
 * there. */
#include "io/store/table.h"

#include <stdlib.h>

struct FlTableSlot {
    uint32_t tag; /* It is zero in a free slot. */
    uint32_t offset;
    uint16_t segment;
    uint16_t packed_size;
};

enum { MANTISSA_BITS = 11, MANTISSA_MAX = (1 << MANTISSA_BITS) - 1 };
enum { FULL_PERCENT = 85, GROWN_PERCENT = 68, RESERVED_PERCENT = 78, SPARE_SLOTS = 8 };

static uint16_t pack_size(uint32_t size)
{
    unsigned exponent = 0;
    for (; size > MANTISSA_MAX; exponent++)
        size = (size + 1) / 2;
    return (uint16_t)(exponent << MANTISSA_BITS | size);
}

static uint32_t unpack_size(uint16_t packed)
{
    return (uint32_t)(packed & MANTISSA_MAX) << (packed >> MANTISSA_BITS);
}

static size_t shard_of(uint32_t tag)
{
    return tag >> (32 - FL_TABLE_SHARD_BITS);
}

static FlTableSlot *first_slot(const FlTableShard *shard, uint32_t tag)
{
    return shard->slots + ((uint64_t)(tag << FL_TABLE_SHARD_BITS) * shard->capacity >> 32);
}

static FlTableSlot *next_slot(const FlTableShard *shard, FlTableSlot *slot)
{
    return slot + 1 == shard->slots + shard->capacity ? shard->slots : slot + 1;
}

static bool holds(const FlTableShard *shard, size_t count)
{
    return count * 100 <= (size_t)shard->capacity * FULL_PERCENT;
}

static void put_in_free_slot(const FlTableShard *shard, FlTableSlot item)
{
    FlTableSlot *slot = first_slot(shard, item.tag);
    while (slot->tag)
        slot = next_slot(shard, slot);
    *slot = item;
}

static bool grow(FlTableShard *shard, size_t count, int percent_full)
{
    size_t capacity = count * 100 / percent_full + SPARE_SLOTS;
    if (capacity > UINT32_MAX)
        return false;
    FlTableShard grown = {calloc(capacity, sizeof(FlTableSlot)), (uint32_t)capacity, shard->count};
    if (!grown.slots)
        return false;
    for (uint32_t i = 0; i < shard->capacity; i++) {
        if (shard->slots[i].tag)
            put_in_free_slot(&grown, shard->slots[i]);
    }
    free(shard->slots);
    *shard = grown;
    return true;
}

void fl_table_reserve(FlTable *table, size_t count)
{
    for (FlTableShard *shard = table->shards; shard < table->shards + FL_TABLE_SHARDS; shard++) {
        size_t expected = shard->count + count / FL_TABLE_SHARDS;
        if (!holds(shard, expected))
            grow(shard, expected, RESERVED_PERCENT);
    }
}

void fl_table_insert(FlTable *table, uint32_t tag, FlPlace place)
{
    FlTableShard *shard = &table->shards[shard_of(tag)];
    if (!holds(shard, shard->count + 1) && !grow(shard, shard->count + 1, GROWN_PERCENT))
        return;
    FlTableSlot *slot = first_slot(shard, tag);
    for (int matches = 0; slot->tag; slot = next_slot(shard, slot)) {
        if (slot->tag == tag && ++matches == FL_TABLE_MATCHES)
            break;
    }
    shard->count += !slot->tag;
    *slot = (FlTableSlot){tag, place.offset, (uint16_t)place.segment, pack_size(place.size)};
}

void fl_table_prefetch(const FlTable *table, uint32_t tag)
{
    const FlTableShard *shard = &table->shards[shard_of(tag)];
    if (shard->slots)
        __builtin_prefetch(first_slot(shard, tag), 1);
}

int fl_table_find(const FlTable *table, uint32_t tag, FlPlace places[FL_TABLE_MATCHES])
{
    const FlTableShard *shard = &table->shards[shard_of(tag)];
    if (!shard->slots)
        return 0;
    int count = 0;
    for (FlTableSlot *slot = first_slot(shard, tag); slot->tag; slot = next_slot(shard, slot)) {
        if (slot->tag == tag)
            places[count++] =
                (FlPlace){slot->segment, slot->offset, unpack_size(slot->packed_size)};
    }
    return count;
}

/* Takes each item out and puts it back, so that it moves into any gap before it. Starting at a
 * free slot, no item is met before the start of its own run. */
static void forget_in_shard(FlTableShard *shard, const bool *segments)
{
    FlTableSlot *start = shard->slots;
    while (start->tag)
        start++;
    for (FlTableSlot *slot = next_slot(shard, start); slot != start;
         slot = next_slot(shard, slot)) {
        FlTableSlot item = *slot;
        slot->tag = 0;
        if (item.tag && segments[item.segment])
            shard->count--;
        else if (item.tag)
            put_in_free_slot(shard, item);
    }
}

void fl_table_forget(FlTable *table, const bool segments[FL_TABLE_SEGMENTS])
{
    for (int i = 0; i < FL_TABLE_SHARDS; i++) {
        if (table->shards[i].slots)
            forget_in_shard(&table->shards[i], segments);
    }
}

void fl_table_free(FlTable *table)
{
    for (int i = 0; i < FL_TABLE_SHARDS; i++)
        free(table->shards[i].slots);
}
