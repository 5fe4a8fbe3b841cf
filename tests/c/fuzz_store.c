/* Damages a good segment as the input says, then reads it, and has a writer absorb it. No value
 * may come back wrong.
 *
 * The input is a list of edits: a byte of flags, two of offset, one of length, then the bytes. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/numeric.h"
#include "io/store.h"
#include "io/store/segment.h"
#include "support/check.h"

enum { VALUES = 12, EDIT_HEADER = 4, FILE_LIMIT = 4096 };
enum { IN_KEYS = 1, TRUNCATE = 2 };
/* Enough other segments to make a writer absorb ours. Being new, they stay themselves. */
enum { BYSTANDERS = 64, DAMAGED_ID = 1000 };

static const char text[] = "Each value is a different part of this sentence, which is long enough "
                           "for some of them to fill more than one stripe of the hash.";
static char folder[] = "/tmp/fastloader-fuzz-XXXXXX";
static uint8_t intact[FL_SEGMENT_FILES][FILE_LIMIT];
static size_t intact_size[FL_SEGMENT_FILES];

static FlStore *open_store(void)
{
    return fl_store_open(&(FlStoreOptions){.folder = folder, .disk_bytes = 1 << 30});
}

static int count_found(FlStore *store)
{
    FlArena arena = {0};
    int found = 0;
    for (size_t i = 0; i < VALUES; i++) {
        size_t size;
        const void *value = fl_store_get(store, (FlHash){i, 0}, &arena, &size);
        CHECK(!value || (size == 10 * i && memcmp(value, text + i, size) == 0));
        found += value != NULL;
    }
    fl_arena_free(&arena);
    return found;
}

static void remove_folder(void)
{
    CHECK(fl_store_clear(folder) && rmdir(folder) == 0);
}

static void set_up(void)
{
    CHECK(mkdtemp(folder) && atexit(remove_folder) == 0);
    FlStore *store = open_store();
    for (size_t i = 0; i < VALUES; i++)
        fl_store_put(store, (FlHash){i, 0}, text + i, 10 * i);
    fl_store_release(store);

    FlSegmentList list;
    CHECK(fl_segment_list(folder, &list) && list.count == 1);
    for (int which = 0; which < FL_SEGMENT_FILES; which++) {
        int file = fl_segment_open(folder, list.segments[0].id, which, O_RDONLY);
        intact_size[which] = read(file, intact[which], FILE_LIMIT);
        close(file);
    }
    free(list.segments);
    CHECK(fl_store_clear(folder));
}

static void write_damaged_segment(const uint8_t *edits, size_t size)
{
    int files[FL_SEGMENT_FILES];
    for (int which = 0; which < FL_SEGMENT_FILES; which++) {
        files[which] = fl_segment_open(folder, DAMAGED_ID, which, O_WRONLY | O_CREAT);
        CHECK_EQUAL(write(files[which], intact[which], intact_size[which]), intact_size[which]);
    }
    for (size_t at = 0; at + EDIT_HEADER <= size;) {
        const uint8_t *edit = edits + at;
        int which = edit[0] & IN_KEYS ? FL_SEGMENT_KEYS : FL_SEGMENT_VALUES;
        off_t offset = (off_t)((edit[1] | edit[2] << 8) % (2 * intact_size[which]));
        size_t length = fl_min_u64(edit[3], size - at - EDIT_HEADER);
        CHECK_EQUAL(pwrite(files[which], edit + EDIT_HEADER, length, offset), length);
        if (edit[0] & TRUNCATE)
            CHECK(ftruncate(files[which], offset + (off_t)length) == 0);
        at += EDIT_HEADER + length;
    }
    const struct timespec long_ago[] = {{.tv_sec = 1}, {.tv_sec = 1}};
    for (int which = 0; which < FL_SEGMENT_FILES; which++)
        CHECK(futimens(files[which], long_ago) == 0 && close(files[which]) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!intact_size[FL_SEGMENT_KEYS])
        set_up();
    write_damaged_segment(data, size);
    FlStore *store = open_store();
    int found = count_found(store);
    CHECK(found == VALUES || size >= EDIT_HEADER);
    if (size % 8 == 0) { /* slow, so only at times */
        for (int id = 0; id < BYSTANDERS; id++)
            close(fl_segment_open(folder, id, FL_SEGMENT_KEYS, O_WRONLY | O_CREAT));
        fl_store_put(store, (FlHash){0, 0}, text, 0);
        CHECK(!fl_segment_unlink(folder, DAMAGED_ID, FL_SEGMENT_VALUES));
        CHECK(count_found(store) == VALUES || size >= EDIT_HEADER);
    }
    fl_store_release(store);
    CHECK(fl_store_clear(folder));
    return 0;
}
