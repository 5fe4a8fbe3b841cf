#include "io/store/segment.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/buffer.h"
#include "io/store/record.h"

enum { ID_DIGITS = 16 };

static const char *const suffixes[FL_SEGMENT_FILES] = {".fastloader-v1.values",
                                                       ".fastloader-v1.keys"};

static bool make_path(char path[PATH_MAX], const char *folder, uint64_t id, FlSegmentFile file)
{
    if (snprintf(path, PATH_MAX, "%s/%016" PRIx64 "%s", folder, id, suffixes[file]) < PATH_MAX)
        return true;
    errno = ENAMETOOLONG;
    return false;
}

int fl_segment_open(const char *folder, uint64_t id, FlSegmentFile file, int flags)
{
    char path[PATH_MAX];
    if (!make_path(path, folder, id, file))
        return -1;
    return open(path, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, S_IRUSR | S_IWUSR);
}

bool fl_segment_unlink(const char *folder, uint64_t id, FlSegmentFile file)
{
    char path[PATH_MAX];
    return make_path(path, folder, id, file) && unlink(path) == 0;
}

bool fl_segment_remove(const char *folder, uint64_t id)
{
    return (fl_segment_unlink(folder, id, FL_SEGMENT_KEYS) || errno == ENOENT) &&
           (fl_segment_unlink(folder, id, FL_SEGMENT_VALUES) || errno == ENOENT);
}

size_t fl_segment_read_entries(int keys, uint64_t *next, FlSegmentEntry *entries, size_t capacity)
{
    ssize_t got =
        pread(keys, entries, capacity * sizeof *entries, (off_t)(*next * sizeof *entries));
    size_t count = got < 0 ? 0 : (size_t)got / sizeof *entries, kept = 0;
    for (size_t i = 0; i < count; i++) {
        FlSegmentEntry entry = entries[i];
        if (entry.tag && entry.size >= sizeof(FlStoreRecord) &&
            entry.size <= sizeof(FlStoreRecord) + FL_MAX_VALUE_BYTES)
            entries[kept++] = entry;
    }
    *next += count;
    return kept;
}

/* Returns false unless `name` is one of a segment's files. */
static bool describe_file(int directory, const char *name, FlSegmentInfo *info)
{
    if (strspn(name, "0123456789abcdef") != ID_DIGITS)
        return false;
    bool is_keys = strcmp(name + ID_DIGITS, suffixes[FL_SEGMENT_KEYS]) == 0;
    if (!is_keys && strcmp(name + ID_DIGITS, suffixes[FL_SEGMENT_VALUES]) != 0)
        return false;
    struct stat status;
    if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) || !S_ISREG(status.st_mode))
        return false;
    *info = (FlSegmentInfo){
        .id = strtoull(name, NULL, 16),
        .bytes = (uint64_t)status.st_size,
        .entries = is_keys ? (uint64_t)status.st_size / sizeof(FlSegmentEntry) : 0,
        .written_at = is_keys ? status.st_mtime : 0,
        .used_at = status.st_mtime,
    };
    return true;
}

static int compare_ids(const void *first, const void *second)
{
    uint64_t a = ((const FlSegmentInfo *)first)->id, b = ((const FlSegmentInfo *)second)->id;
    return (a > b) - (a < b);
}

/* Turns a list of files into a list of segments. */
static void pair_files(FlSegmentList *list)
{
    qsort(list->segments, list->count, sizeof *list->segments, compare_ids);
    FlSegmentInfo *last = list->segments;
    for (const FlSegmentInfo *file = last + 1; file < list->segments + list->count; file++) {
        if (file->id != last->id) {
            *++last = *file;
            continue;
        }
        last->bytes += file->bytes;
        last->entries += file->entries;
        last->written_at = file->written_at ? file->written_at : last->written_at;
        last->used_at = file->used_at > last->used_at ? file->used_at : last->used_at;
    }
    list->count = (size_t)(last + 1 - list->segments);
}

bool fl_segment_list(const char *folder, FlSegmentList *list)
{
    *list = (FlSegmentList){0};
    DIR *directory = opendir(folder);
    if (!directory)
        return errno == ENOENT;
    int descriptor = dirfd(directory);
    FlBuffer files = {0};
    uint64_t bytes = 0;
    for (const struct dirent *item; (item = readdir(directory));) {
        FlSegmentInfo file;
        if (descriptor >= 0 && describe_file(descriptor, item->d_name, &file)) {
            fl_buffer_add(&files, &file, sizeof file);
            bytes += file.bytes;
        }
    }
    closedir(directory);
    if (files.failed) {
        free(files.data);
        errno = ENOMEM;
        return false;
    }
    *list = (FlSegmentList){(FlSegmentInfo *)files.data, files.size / sizeof(FlSegmentInfo), bytes};
    if (list->count)
        pair_files(list);
    return true;
}

FlSegmentInfo *fl_segment_find(const FlSegmentList *list, uint64_t id)
{
    FlSegmentInfo wanted = {.id = id};
    if (!list->count)
        return NULL;
    return bsearch(&wanted, list->segments, list->count, sizeof wanted, compare_ids);
}
