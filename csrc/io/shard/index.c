#include "io/shard/index.h"

#include <stdlib.h>
#include <string.h>

#include "io/varint.h"

enum { KIND_BITS = 3 };

static bool is_kept(FlItemKind kind)
{
    return kind == FL_ITEM_BYTES || kind == FL_ITEM_FLOATS || kind == FL_ITEM_INTEGERS;
}

static void write_span(FlBuffer *buffer, FlExtent span)
{
    fl_buffer_add_varint(buffer, span.offset);
    fl_buffer_add_varint(buffer, span.size);
}

void fl_entry_begin(FlIndexWriter *writer, FlExtent record, const void *key, size_t key_size)
{
    write_span(&writer->entries, record);
    fl_buffer_add_string(&writer->entries, key, key_size);
}

bool fl_item_write(FlBuffer *buffer, const FlItem *item)
{
    fl_buffer_add_varint(buffer, item->name << KIND_BITS | item->kind);
    if (item->kind == FL_ITEM_SPAN)
        write_span(buffer, item->span);
    else if (is_kept(item->kind))
        fl_buffer_add_string(buffer, item->kept, item->span.size);
    return !buffer->failed;
}

bool fl_entry_end(FlIndexWriter *writer)
{
    return !writer->entries.failed &&
           fl_buffer_add(&writer->ends, &writer->entries.size, sizeof writer->entries.size);
}

void fl_index_writer_free(FlIndexWriter *writer)
{
    free(writer->entries.data);
    free(writer->ends.data);
}

static bool read_span(const uint8_t **at, const uint8_t *end, FlExtent *span)
{
    return fl_varint_read(at, end, &span->offset) && fl_varint_read(at, end, &span->size);
}

static const uint8_t *read_string(const uint8_t **at, const uint8_t *end, uint64_t *size)
{
    if (!fl_varint_read(at, end, size) || *size > (uint64_t)(end - *at))
        return NULL;
    *at += *size;
    return *at - *size;
}

bool fl_index_entry(const FlIndex *index, size_t number, FlEntry *entry)
{
    uint32_t start = 0, end;
    if (number >= index->count)
        return false;
    if (number > 0)
        memcpy(&start, index->ends + (number - 1) * sizeof start, sizeof start);
    memcpy(&end, index->ends + number * sizeof end, sizeof end);
    if (start >= end || end > index->entries_size)
        return false;
    *entry = (FlEntry){.items = index->entries + start, .end = index->entries + end};
    uint64_t key_size = 0;
    if (read_span(&entry->items, entry->end, &entry->record))
        entry->key = read_string(&entry->items, entry->end, &key_size);
    entry->key_size = key_size;
    return entry->key != NULL;
}

bool fl_item_read(const uint8_t **at, const uint8_t *end, FlItem *item)
{
    uint64_t tag;
    if (!fl_varint_read(at, end, &tag))
        return false;
    *item = (FlItem){.name = tag >> KIND_BITS, .kind = (FlItemKind)(tag % (1 << KIND_BITS))};
    if (item->kind == FL_ITEM_SPAN)
        return read_span(at, end, &item->span);
    if (!is_kept(item->kind))
        return item->kind < FL_ITEM_KINDS;
    item->kept = read_string(at, end, &item->span.size);
    return item->kept != NULL;
}

bool fl_index_narrow(const FlIndex *index, const uint64_t *serves, size_t names, uint64_t needed,
                     FlIndexWriter *writer)
{
    for (size_t number = 0; number < index->count; number++) {
        FlEntry entry;
        if (!fl_index_entry(index, number, &entry))
            return false;
        fl_entry_begin(writer, entry.record, entry.key, entry.key_size);
        uint32_t start_of_items = writer->entries.size;
        uint64_t missing = needed;
        for (const uint8_t *at = entry.items; at < entry.end;) {
            FlItem item;
            if (!fl_item_read(&at, entry.end, &item) || item.name >= names)
                return false;
            missing &= ~serves[item.name];
            if (serves[item.name] || item.kind == FL_ITEM_REPEATED)
                fl_item_write(&writer->entries, &item);
        }
        if (missing) {
            writer->entries.size = start_of_items;
            fl_buffer_add(&writer->entries, entry.items, entry.end - entry.items);
        }
        if (!fl_entry_end(writer))
            return false;
    }
    return true;
}
