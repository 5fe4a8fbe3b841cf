#include "support/png_check.h"

#include <zlib.h>

#include "base/cpu.h"
#include "codec/png/index.h"
#include "support/check.h"
#include "support/jpeg_check.h"
#include "support/sample_files.h"

enum { MAX_INFLATED = 1 << 19, MAX_PIXELS = 1 << 22 };

static FlDecoder *decoder;
static FlArena arena, reference_arena;

static void put_big_endian(uint8_t *to, uint32_t value)
{
    value = __builtin_bswap32(value);
    memcpy(to, &value, sizeof value);
}

bool check_deflate(FlBytes blocks)
{
    fl_arena_reset(&arena);
    size_t size = 2 + blocks.size + 4, count = 0;
    uint8_t *stream = calloc(1, size); /* It has no slack, so that a read beyond it shows. */
    uint8_t *ours = fl_arena_alloc(&arena, MAX_INFLATED);
    uint8_t *theirs = fl_arena_alloc(&arena, MAX_INFLATED);
    FlInflater *inflater = fl_inflater_new(&arena);
    CHECK(stream && ours && theirs && inflater);
    stream[0] = 0x78;
    stream[1] = 0x9C;
    memcpy(stream + 2, blocks.data, blocks.size);
    CHECK(fl_inflater_start(inflater, (FlBytes){stream, size - 4}, NULL));
    while (count < MAX_INFLATED && fl_inflater_read(inflater, ours + count, 1))
        count++;

    put_big_endian(stream + size - 4, adler32(1, ours, count));
    bool accepted = fl_inflater_start(inflater, (FlBytes){stream, size}, NULL) &&
                    fl_inflater_read(inflater, ours, count) && fl_inflater_finish(inflater, 0);
    if (accepted) {
        uLongf their_count = MAX_INFLATED;
        CHECK_EQUAL(uncompress(theirs, &their_count, stream, size), Z_OK);
        CHECK(their_count == count && memcmp(ours, theirs, count) == 0);
    }
    free(stream);
    return accepted;
}

static FlStatus probe(FlBytes file, FlColorMode mode, FlStore *store, FlImageInfo *info)
{
    static FlDecodeOptions options;
    options = (FlDecodeOptions){
        .mode = mode, .scales_16_bit = true, .max_pixels = MAX_PIXELS, .jpeg_index = store};
    if (!decoder)
        decoder = fl_decoder_new();
    CHECK(decoder);
    fl_arena_reset(&arena);
    if (!FL_STARTS_WITH(file, "\x89PNG"))
        return FL_DECLINED;
    return fl_decoder_probe(decoder, copy_with_slack(file, &arena), file.size, &options, info);
}

FlStatus decode_png(FlBytes file, FlColorMode mode, FlStore *store, FlRect region, FlImage *image,
                    FlDecodePath *path)
{
    FlImageInfo info;
    FlStatus status = probe(file, mode, store, &info);
    return status == FL_OK ? fl_decoder_read(decoder, region, 1, &arena, image, path) : status;
}

FlRect random_rect(Random *random, int width, int height)
{
    int across = random_size(random, width), down = random_size(random, height);
    int x = random_int(random, 0, width - across);
    return (FlRect){x, random_int(random, 0, height - down), across, down};
}

static void check_pixels(const FlImage *image, const FlImage *whole, FlRect region)
{
    FlImage expected = fl_image_view(whole, region);
    CHECK(image->channels == whole->channels && image->depth == whole->depth);
    for (int c = 0; c < image->channels; c++)
        for (int y = 0; y < region.height; y++)
            if (memcmp(fl_image_row(image, c, y), fl_image_row(&expected, c, y),
                       (size_t)region.width * image->depth) != 0)
                FAIL("row %d of %dx%d at %d,%d differs", y, region.width, region.height, region.x,
                     region.y);
}

bool check_png(FlBytes file, Random *random, int regions)
{
    FlImageInfo info;
    bool labels = random_one_in(random, 2) && probe(file, FL_MODE_LABELS, NULL, &info) == FL_OK;
    FlColorMode mode = labels ? FL_MODE_LABELS : FL_MODE_RGB;
    if (probe(file, mode, NULL, &info) != FL_OK)
        return false;
    FlImage image, expected = {0};
    FlDecodePath path;
    FlRect whole = {0, 0, info.width, info.height};
    FlStatus verdict = decode_png(file, mode, NULL, whole, &image, &path);
    CHECK(verdict == FL_OK || verdict == FL_DECLINED);
    if (verdict == FL_OK) {
        fl_arena_reset(&reference_arena);
        expected = read_png_with_libpng(file, mode, &reference_arena);
        check_pixels(&image, &expected, whole);
    }
    FlStore *store = new_memory_store();
    int first_visits = 0;
    for (int i = 0; i < regions; i++) {
        fl_cpu_cap(random_int(random, FL_CPU_C, fl_cpu_supported()));
        FlRect region = random_rect(random, info.width, info.height);
        CHECK_EQUAL(decode_png(file, mode, i ? store : NULL, region, &image, &path), verdict);
        if (verdict != FL_OK)
            continue;
        check_pixels(&image, &expected, region);
        first_visits += path == FL_PATH_PNG_FIRST_VISIT;
    }
    CHECK(first_visits <= 1); /* An index that fails is built again, which the pixels never show. */
    fl_cpu_cap(fl_cpu_supported());
    fl_store_release(store);
    return verdict == FL_OK;
}

FlStore *copy_png_index(FlBytes file, FlStore *store,
                        size_t (*damage)(uint8_t *value, size_t size, int number))
{
    FlStore *copy = new_memory_store();
    FlHash list_key = fl_png_index_key(file);
    size_t list_size = 0;
    const uint8_t *list = fl_store_get(store, list_key, &arena, &list_size);
    CHECK(list);
    for (size_t number = 0; number <= list_size / sizeof(FlInflatePoint); number++) {
        FlHash key = list_key;
        if (number > 0) {
            FlInflatePoint point;
            memcpy(&point, list + 1 + (number - 1) * sizeof point, sizeof point);
            key = fl_png_state_key(list_key, point.bit);
        }
        size_t size = 0;
        uint8_t *value = (uint8_t *)fl_store_get(store, key, &arena, &size);
        CHECK(value);
        size = damage(value, size, (int)number);
        if (size > 0)
            fl_store_put(copy, key, value, size);
    }
    return copy;
}

void repair_png_checksums(uint8_t *file, size_t size)
{
    for (size_t at = 8; at + 12 <= size;) {
        size_t length = fl_big_endian(file + at, 4);
        if (length > size - at - 12)
            return;
        put_big_endian(file + at + 8 + length, crc32(0, file + at + 4, 4 + length));
        at += length + 12;
    }
}
