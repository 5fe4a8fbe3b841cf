#include "io/store/reader.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/numeric.h"
#include "io/file.h"
#include "io/store/record.h"

struct FlKnownSegment {
    uint64_t id;
    uint64_t entries_read;
    int64_t next_touch; /* This is when a hit next marks the segment as used. */
    int values;         /* It is a descriptor, or -1. */
    unsigned users;     /* This many threads are reading through `values`. */
    bool listed;        /* If it is not, and has no users, this item is free. */
};

enum {
    ENTRIES_AT_ONCE = 2048,
    PREFETCH_DISTANCE = 16,
    MAX_OPEN_FILES = 256,
    TRUSTED_SIZE = 1 << 20, /* A larger size is checked against the file before allocating. */
    TOUCH_SECONDS = 60,
};

/* Returns a verified record in the arena, or NULL. */
static const FlStoreRecord *read_record(int values, FlPlace place, FlHash key, FlArena *arena)
{
    size_t size = place.size;
    if (size > TRUSTED_SIZE) {
        struct stat status;
        if (fstat(values, &status) || status.st_size < place.offset)
            return NULL;
        size = fl_min_u64(size, (uint64_t)status.st_size - place.offset);
    }
    size_t mark = fl_arena_mark(arena);
    uint8_t *memory = fl_arena_alloc(arena, FL_SLACK + size);
    if (!memory)
        return NULL;
    FlStoreRecord *record = (FlStoreRecord *)(memory + FL_SLACK) - 1; /* It aligns the value. */
    ssize_t got = pread(values, record, size, place.offset);
    if (got > 0 && fl_store_record_verify(record, (size_t)got, key))
        return record;
    fl_arena_rewind(arena, mark);
    return NULL;
}

static void close_if_unwanted(FlStoreReader *reader, FlKnownSegment *segment)
{
    if (!segment->listed && !segment->users && segment->values >= 0) {
        close(segment->values);
        segment->values = -1;
        reader->open_files--;
    }
}

/* Called with the lock held, which it drops while it reads. Segments that find no room among
 * the open files are opened for each read: under random access no other choice does better. */
static const FlStoreRecord *read_place(FlStoreReader *reader, FlPlace place, FlHash key,
                                       FlArena *arena)
{
    reader->segments[place.segment].users++;
    FlKnownSegment before = reader->segments[place.segment];
    pthread_mutex_unlock(&reader->lock);

    int values = before.values;
    if (values < 0)
        values = fl_segment_open(reader->folder, before.id, FL_SEGMENT_VALUES, O_RDONLY);
    const FlStoreRecord *record = values < 0 ? NULL : read_record(values, place, key, arena);
    int64_t now = fl_now_ns();
    bool touch = record && now >= before.next_touch;
    if (touch)
        futimens(values, NULL);

    pthread_mutex_lock(&reader->lock);
    FlKnownSegment *segment = &reader->segments[place.segment];
    segment->users--;
    if (touch)
        segment->next_touch = now + TOUCH_SECONDS * FL_NS_PER_SECOND;
    if (values >= 0 && segment->values < 0 && reader->open_files < reader->max_open_files) {
        segment->values = values;
        reader->open_files++;
    }
    bool spare = values >= 0 && values != segment->values;
    close_if_unwanted(reader, segment);
    if (spare) {
        pthread_mutex_unlock(&reader->lock);
        close(values);
        pthread_mutex_lock(&reader->lock);
    }
    return record;
}

const void *fl_store_reader_get(FlStoreReader *reader, FlHash key, FlArena *arena, size_t *size)
{
    FlPlace places[FL_TABLE_MATCHES];
    const FlStoreRecord *record = NULL;
    pthread_mutex_lock(&reader->lock);
    int count = fl_table_find(&reader->table, fl_store_record_tag(key), places);
    while (count && !record)
        record = read_place(reader, places[--count], key, arena);
    pthread_mutex_unlock(&reader->lock);
    if (!record)
        return NULL;
    *size = record->size;
    return record + 1;
}

/* Finds a segment's number, or gives it one. Called with the lock held. */
static bool number_segment(FlStoreReader *reader, uint64_t id, uint32_t *number)
{
    uint32_t vacant = reader->segment_count;
    for (uint32_t i = 0; i < reader->segment_count; i++) {
        const FlKnownSegment *segment = &reader->segments[i];
        if (segment->listed && segment->id == id) {
            *number = i;
            return true;
        }
        if (!segment->listed && !segment->users)
            vacant = i;
    }
    if (vacant == reader->segment_count) {
        FlKnownSegment *grown = NULL;
        if (vacant < FL_TABLE_SEGMENTS)
            grown = realloc(reader->segments, (vacant + 1) * sizeof *grown);
        if (!grown)
            return false;
        reader->segments = grown;
        reader->segment_count++;
    }
    reader->segments[vacant] = (FlKnownSegment){.id = id, .values = -1, .listed = true};
    *number = vacant;
    return true;
}

static void insert(FlStoreReader *reader, uint32_t segment, FlSegmentEntry entry)
{
    fl_table_insert(&reader->table, entry.tag, (FlPlace){segment, entry.offset, entry.size});
}

void fl_store_reader_note(FlStoreReader *reader, uint64_t id, uint64_t number, FlSegmentEntry entry)
{
    pthread_mutex_lock(&reader->lock);
    uint32_t last = reader->last_noted;
    bool same = last < reader->segment_count && reader->segments[last].listed &&
                reader->segments[last].id == id;
    if (same || number_segment(reader, id, &reader->last_noted)) {
        insert(reader, reader->last_noted, entry);
        if (reader->segments[reader->last_noted].entries_read == number)
            reader->segments[reader->last_noted].entries_read++;
    }
    pthread_mutex_unlock(&reader->lock);
}

static void read_new_entries(FlStoreReader *reader, uint64_t id)
{
    int keys = fl_segment_open(reader->folder, id, FL_SEGMENT_KEYS, O_RDONLY);
    if (keys < 0)
        return;
    uint32_t number;
    pthread_mutex_lock(&reader->lock);
    for (bool more = number_segment(reader, id, &number); more;) {
        FlSegmentEntry entries[ENTRIES_AT_ONCE];
        uint64_t first = reader->segments[number].entries_read, next = first;
        pthread_mutex_unlock(&reader->lock);
        size_t count = fl_segment_read_entries(keys, &next, entries, ENTRIES_AT_ONCE);
        pthread_mutex_lock(&reader->lock);
        for (size_t i = 0; i < count; i++) {
            if (i + PREFETCH_DISTANCE < count)
                fl_table_prefetch(&reader->table, entries[i + PREFETCH_DISTANCE].tag);
            insert(reader, number, entries[i]);
        }
        reader->segments[number].entries_read = next;
        more = count && next - first == ENTRIES_AT_ONCE; /* A damaged file might go on for ever. */
    }
    pthread_mutex_unlock(&reader->lock);
    close(keys);
}

/* Forgets the segments that are gone, and leaves in the list the counts of unread entries.
 * Called with the lock held. */
static void subtract_known(FlStoreReader *reader, FlSegmentList *list)
{
    bool *gone = NULL;
    for (uint32_t i = 0; i < reader->segment_count; i++) {
        FlKnownSegment *segment = &reader->segments[i];
        if (!segment->listed)
            continue;
        FlSegmentInfo *info = fl_segment_find(list, segment->id);
        if (info) {
            info->entries -= fl_min_u64(info->entries, segment->entries_read);
            continue;
        }
        if (!gone)
            gone = calloc(FL_TABLE_SEGMENTS, sizeof *gone);
        if (gone) {
            gone[i] = true;
            segment->listed = false;
            close_if_unwanted(reader, segment);
        }
    }
    if (gone)
        fl_table_forget(&reader->table, gone);
    free(gone);
}

void fl_store_reader_refresh(FlStoreReader *reader, FlSegmentList *list)
{
    unsigned max_open_files = fl_descriptor_share(8, MAX_OPEN_FILES);

    pthread_mutex_lock(&reader->lock);
    reader->max_open_files = max_open_files;
    subtract_known(reader, list);
    uint64_t unread = 0;
    for (size_t i = 0; i < list->count; i++) {
        /* Damage may stretch a keys file, but each true entry has a record. */
        const FlSegmentInfo *info = &list->segments[i];
        if (info->entries * (sizeof(FlSegmentEntry) + sizeof(FlStoreRecord)) <= info->bytes)
            unread += info->entries;
    }
    fl_table_reserve(&reader->table, unread);
    pthread_mutex_unlock(&reader->lock);

    for (size_t i = 0; i < list->count; i++) {
        if (list->segments[i].entries)
            read_new_entries(reader, list->segments[i].id);
    }
}

void fl_store_reader_forked(FlStoreReader *reader)
{
    for (uint32_t i = 0; i < reader->segment_count; i++) {
        reader->segments[i].users = 0;
        close_if_unwanted(reader, &reader->segments[i]);
    }
}

void fl_store_reader_free(FlStoreReader *reader)
{
    for (uint32_t i = 0; i < reader->segment_count; i++) {
        if (reader->segments[i].values >= 0)
            close(reader->segments[i].values);
    }
    free(reader->segments);
    fl_table_free(&reader->table);
    pthread_mutex_destroy(&reader->lock);
}
