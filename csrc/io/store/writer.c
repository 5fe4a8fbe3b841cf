#include "io/store/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/numeric.h"
#include "io/store/permissions.h"
#include "io/store/space.h"

/* A segment is what eviction frees at once: about this part of the cap. */
enum { SEGMENTS_IN_CAP = 32, LARGEST_SEGMENT = 1 << 30 };
/* Every process that writes adds a segment, so in a crowded folder it also merges in a few small
 * ones, whose writers seem to have gone. A writer that is in fact still there simply starts another
 * segment. */
enum { CROWDED = 64, MERGE_SEGMENTS = 8, MERGE_BYTES = 32 << 20, ABANDONED_SECONDS = 60 };

static uint64_t segment_size(const FlStoreWriter *writer)
{
    return fl_min_u64(writer->cap / SEGMENTS_IN_CAP, LARGEST_SEGMENT);
}

/* Ids rise with time, so that readers meet later values later. */
static uint64_t new_id(const FlStoreWriter *writer)
{
    uint64_t origin[] = {(uint64_t)fl_now_ns(), (uint64_t)getpid(), (uintptr_t)writer};
    return (uint64_t)time(NULL) << 32 | (uint32_t)fl_hash(origin, sizeof origin, 0).low;
}

static bool start_segment(FlStoreWriter *writer)
{
    const int flags = O_WRONLY | O_CREAT | O_EXCL;
    uint64_t id = new_id(writer);
    int values = fl_segment_open(writer->folder, id, FL_SEGMENT_VALUES, flags);
    char failed[PATH_MAX];
    if (values < 0 && errno == ENOENT &&
        fl_store_make_folder(writer->folder, writer->is_private, failed))
        values = fl_segment_open(writer->folder, id, FL_SEGMENT_VALUES, flags);
    if (values < 0)
        return false;
    int keys = fl_segment_open(writer->folder, id, FL_SEGMENT_KEYS, flags);
    if (keys < 0) {
        close(values);
        fl_segment_unlink(writer->folder, id, FL_SEGMENT_VALUES);
        return false;
    }
    fl_store_set_permissions(values, writer->folder, writer->is_private);
    fl_store_set_permissions(keys, writer->folder, writer->is_private);
    writer->has_segment = true;
    writer->id = id;
    writer->files[FL_SEGMENT_VALUES] = values;
    writer->files[FL_SEGMENT_KEYS] = keys;
    writer->values_size = writer->entries = 0;
    return true;
}

void fl_store_writer_close(FlStoreWriter *writer)
{
    if (!writer->has_segment)
        return;
    for (int i = 0; i < FL_SEGMENT_FILES; i++)
        close(writer->files[i]);
    if (!writer->entries)
        fl_segment_remove(writer->folder, writer->id);
    writer->has_segment = false;
    writer->allowance = 0;
}

/* A network file system sends a file's writes when any of its descriptors is closed. */
void fl_store_writer_flush(FlStoreWriter *writer)
{
    for (int i = 0; writer->has_segment && i < FL_SEGMENT_FILES; i++) {
        int copy = fcntl(writer->files[i], F_DUPFD_CLOEXEC, 0);
        if (copy >= 0)
            close(copy);
    }
}

/* Writing past the process's limit on file size would raise SIGXFSZ. */
static bool fits(const FlStoreWriter *writer, uint64_t size)
{
    return writer->values_size + size <= writer->max_file_size &&
           (!writer->entries || writer->values_size < segment_size(writer));
}

static bool append(FlStoreWriter *writer, uint32_t tag, const FlStoreRecord *header,
                   const void *value)
{
    FlSegmentEntry entry = {tag, (uint32_t)writer->values_size, sizeof *header + header->size};
    struct iovec record[] = {{(void *)header, sizeof *header}, {(void *)value, header->size}};
    if (pwritev(writer->files[FL_SEGMENT_VALUES], record, 2, entry.offset) != entry.size ||
        pwrite(writer->files[FL_SEGMENT_KEYS], &entry, sizeof entry,
               (off_t)(writer->entries * sizeof entry)) != sizeof entry)
        return false;
    fl_store_reader_note(writer->reader, writer->id, writer->entries++, entry);
    writer->values_size += entry.size;
    return true;
}

static void copy_records(FlStoreWriter *writer, int keys, const uint8_t *values, size_t size)
{
    FlSegmentEntry entries[256];
    for (uint64_t next = 0, count; (count = fl_segment_read_entries(keys, &next, entries, 256));) {
        for (const FlSegmentEntry *entry = entries; entry < entries + count; entry++) {
            if ((uint64_t)entry->offset + entry->size > size)
                continue;
            const FlStoreRecord *record = (const void *)(values + entry->offset);
            if (record->size != entry->size - sizeof *record)
                continue;
            if (!fits(writer, entry->size) || !append(writer, entry->tag, record, record + 1))
                return;
        }
    }
}

static void merge_segment(FlStoreWriter *writer, const FlSegmentInfo *source)
{
    int keys = fl_segment_open(writer->folder, source->id, FL_SEGMENT_KEYS, O_RDONLY);
    int values = fl_segment_open(writer->folder, source->id, FL_SEGMENT_VALUES, O_RDONLY);
    uint8_t *records = malloc(source->bytes + 1);
    if (!source->entries) {
        fl_segment_remove(writer->folder, source->id);
    } else if (records && fl_segment_unlink(writer->folder, source->id, FL_SEGMENT_KEYS)) {
        /* Deleting the keys made the segment ours, whoever else wanted it. */
        ssize_t size = values < 0 ? 0 : pread(values, records, source->bytes, 0);
        if (keys >= 0 && size > 0)
            copy_records(writer, keys, records, (size_t)size);
        fl_segment_unlink(writer->folder, source->id, FL_SEGMENT_VALUES);
    }
    free(records);
    if (keys >= 0)
        close(keys);
    if (values >= 0)
        close(values);
}

static int smallest_first(const void *first, const void *second)
{
    uint64_t a = ((const FlSegmentInfo *)first)->bytes, b = ((const FlSegmentInfo *)second)->bytes;
    return (a > b) - (a < b);
}

/* Leaves room in the new segment for a record of `size` bytes. */
static void merge_small_segments(FlStoreWriter *writer, FlSegmentList *list, uint64_t size)
{
    qsort(list->segments, list->count, sizeof *list->segments, smallest_first);
    uint64_t budget = fl_min_u64(segment_size(writer) / 2, MERGE_BYTES);
    time_t abandoned_since = time(NULL) - ABANDONED_SECONDS;
    for (size_t i = 0, merged = 0; i < list->count && merged < MERGE_SEGMENTS; i++) {
        const FlSegmentInfo *source = &list->segments[i];
        if (writer->values_size + source->bytes > budget || !fits(writer, source->bytes + size))
            break;
        if ((source->written_at ? source->written_at : source->used_at) < abandoned_since) {
            merge_segment(writer, source);
            merged++;
        }
    }
}

/* Returns whether the folder still shows all that was written. If not, it was deleted or cut
 * short. */
static bool segment_is_whole(const FlStoreWriter *writer, const FlSegmentList *list)
{
    const FlSegmentInfo *info = fl_segment_find(list, writer->id);
    return info && info->bytes == writer->values_size + writer->entries * sizeof(FlSegmentEntry);
}

/* Looks at the folder, and gets a segment and an allowance for a record of `size` bytes. */
static bool prepare(FlStoreWriter *writer, uint64_t size)
{
    struct rlimit file_size;
    FlSegmentList list;
    writer->keeps_idle = false;
    if (getrlimit(RLIMIT_FSIZE, &file_size) || size > file_size.rlim_cur ||
        !fl_segment_list(writer->folder, &list))
        return false;
    writer->max_file_size = file_size.rlim_cur;
    if (!segment_is_whole(writer, &list) || !fits(writer, size))
        fl_store_writer_close(writer);

    uint64_t allowance = fl_store_find_space(writer->folder, writer->cap, writer->keeps_since,
                                             &list, size + sizeof(FlSegmentEntry));
    writer->keeps_idle = !allowance && writer->keeps_since && list.count &&
                         fl_store_is_idle(&list.segments[list.count - 1]);
    if (allowance && !writer->has_segment && start_segment(writer) && list.count >= CROWDED)
        merge_small_segments(writer, &list, size);
    free(list.segments);
    writer->allowance = writer->has_segment ? allowance : 0;
    return writer->allowance > 0;
}

bool fl_store_writer_make_room(FlStoreWriter *writer, uint64_t size)
{
    int64_t now = fl_now_ns();
    bool due = now >= writer->next_listing;
    if (!due && writer->refused && size >= writer->refused)
        return false;
    if (!due && size + sizeof(FlSegmentEntry) <= writer->allowance && fits(writer, size))
        return true;
    writer->next_listing = now + FL_NS_PER_SECOND;
    writer->refused = prepare(writer, size) ? 0 : size;
    return !writer->refused;
}

bool fl_store_writer_put(FlStoreWriter *writer, uint32_t tag, const FlStoreRecord *header,
                         const void *value)
{
    uint64_t size = sizeof *header + header->size;
    if (!fl_store_writer_make_room(writer, size))
        return false;
    writer->allowance -= size + sizeof(FlSegmentEntry);
    if (append(writer, tag, header, value))
        return true;
    fl_store_writer_close(writer);
    writer->refused = 1;
    return false;
}
