#include "engine/cache/key.h"

#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "base/clock.h"
#include "base/system.h"
#include "engine/source.h"
#include "ops/head.h"

/* A file may go on changing under one time stamp for two ticks of the kernel's slowest clock, or
 * for FAT's two seconds where stamps have no fraction. */
#define FINE_TICK_NS (FL_NS_PER_SECOND / 50)
enum { COARSE_TICK_SECONDS = 2 };

FlHash fl_recipe_key(const FlRecipe *recipe, const void *settings, size_t size)
{
    const FlDecodeOptions *decode = &recipe->decode;
    int64_t options[] = {FL_CACHED_SAMPLE_VERSION, decode->mode, decode->exif, decode->max_pixels};
    FlHash key = fl_hash_onto(fl_head_hash(&recipe->program), options, sizeof options);
    return fl_hash_onto(key, settings, size);
}

/* Returns whether any change from now on gives the file another stamp. Waits for that if it is
 * soon. */
static bool await_next_timestamp(struct timespec stamp)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (stamp.tv_sec < now.tv_sec - COARSE_TICK_SECONDS || stamp.tv_sec > now.tv_sec)
        return true;
    if (stamp.tv_nsec == 0)
        return false;
    int64_t age = (now.tv_sec - stamp.tv_sec) * FL_NS_PER_SECOND + now.tv_nsec - stamp.tv_nsec;
    if (age < 0 || age >= FINE_TICK_NS)
        return true;
    return nanosleep(&(struct timespec){.tv_nsec = FINE_TICK_NS - age}, NULL) == 0;
}

/* The time of the last status change also tells of a writer that put the modification time back.
 * The device is left out where the name says enough, since it differs from machine to machine. */
static bool add_file(FlHash *key, const char *path)
{
    struct stat file;
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode) || file.st_size == 0 ||
        !await_next_timestamp(FL_CHANGED_AT(file)) || !await_next_timestamp(FL_MODIFIED_AT(file)))
        return false;
    uint64_t status[] = {
        path[0] == '/' ? 0 : file.st_dev,
        file.st_ino,
        file.st_size,
        FL_MODIFIED_AT(file).tv_sec,
        FL_MODIFIED_AT(file).tv_nsec,
        FL_CHANGED_AT(file).tv_sec,
        FL_CHANGED_AT(file).tv_nsec,
    };
    *key = fl_hash_onto(fl_hash_onto(*key, path, strlen(path)), status, sizeof status);
    return true;
}

static bool add_range(FlHash *key, const FlRange *range)
{
    uint64_t place[] = {range->stamp.size, range->stamp.modified, range->wanted.offset,
                        range->wanted.size};
    *key = fl_hash_onto(*key, place, sizeof place);
    return add_file(key, range->path);
}

static bool add_pixels(FlHash *key, const FlPixels *pixels, FlArena *arena)
{
    int shape[] = {pixels->width, pixels->height, pixels->channels, pixels->depth};
    *key = fl_hash_onto(*key, shape, sizeof shape);
    size_t mark = fl_arena_mark(arena);
    FlImage image;
    bool copied =
        fl_pixels_copy(pixels, (FlRect){0, 0, pixels->width, pixels->height}, arena, &image);
    for (int c = 0; copied && c < image.channels; c++)
        for (int y = 0; y < image.height; y++)
            *key =
                fl_hash_onto(*key, fl_image_row(&image, c, y), (size_t)image.width * image.depth);
    fl_arena_rewind(arena, mark);
    return copied;
}

static bool add_field(FlHash *key, const FlField *field, FlArena *arena)
{
    *key = fl_hash_onto(*key, &field->kind, sizeof field->kind);
    switch (field->kind) {
    case FL_FIELD_FILE:
        return add_file(key, field->path);
    case FL_FIELD_RANGE:
        return add_range(key, &field->range);
    case FL_FIELD_BYTES:
        *key = fl_hash_onto(*key, field->bytes.data, field->bytes.size);
        return true;
    case FL_FIELD_PIXELS:
        return add_pixels(key, &field->pixels, arena);
    default:
        return true;
    }
}

FlHash fl_record_key(const FlRecord *record, FlArena *arena)
{
    FlHash key = record->recipe->cache_key;
    bool saves_work = fl_field_is_encoded(&record->image) || fl_field_is_encoded(&record->mask) ||
                      record->recipe->program.head_length > 0;
    if (saves_work && add_field(&key, &record->image, arena) &&
        add_field(&key, &record->mask, arena))
        return key;
    return (FlHash){0};
}
