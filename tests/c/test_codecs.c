/* The decoders under the sanitizers. tests/file_io/test_decoding.py compares them with Pillow. */
#include "base/numeric.h"
#include "support/check.h"
#include "support/random.h"
#include "support/sample_files.h"

static const FlDecodeOptions plain = {.mode = FL_MODE_RGB, .exif = true, .max_pixels = 1 << 18};

/* One decoder serves every test, so each also shows that the last image left nothing behind. */
static FlDecoder *decoder;
static FlArena arena;
static Random chance = {1};

static FlStatus probe(FlBytes file, const FlDecodeOptions *options, FlImageInfo *info)
{
    return fl_decoder_probe(decoder, copy_with_slack(file, &arena), file.size, options, info);
}

static FlStatus decode(FlBytes file, FlRect region, int shrink, FlImage *image, FlDecodePath *path)
{
    FlImageInfo info;
    FlStatus status = probe(file, &plain, &info);
    return status == FL_OK ? fl_decoder_read(decoder, region, shrink, &arena, image, path) : status;
}

static FlImage decode_region(const SampleFile *file, FlRect region, int shrink)
{
    FlImage image;
    FlDecodePath path;
    CHECK_EQUAL(decode(file->bytes, region, shrink, &image, &path), FL_OK);
    CHECK_EQUAL(path, file->path);
    CHECK(image.width == region.width && image.height == region.height && image.channels == 3);
    return image;
}

static FlImage decode_whole(const SampleFile *file, int shrink)
{
    return decode_region(
        file,
        (FlRect){0, 0, (SAMPLE_WIDTH + shrink - 1) / shrink, (SAMPLE_HEIGHT + shrink - 1) / shrink},
        shrink);
}

static FlRect random_region(int width, int height)
{
    int across = random_size(&chance, width), down = random_size(&chance, height);
    return (FlRect){random_int(&chance, 0, width - across), random_int(&chance, 0, height - down),
                    across, down};
}

static bool is_same(const FlImage *a, const FlImage *b)
{
    for (int c = 0; c < 3; c++)
        for (int y = 0; y < a->height; y++)
            if (memcmp(fl_image_row(a, c, y), fl_image_row(b, c, y), a->width) != 0)
                return false;
    return true;
}

static void test_lossless(const SampleFile *file)
{
    FlImage image = decode_whole(file, 1);
    for (int c = 0; c < 3; c++)
        for (int y = 0; y < image.height; y++)
            for (int x = 0; x < image.width; x++)
                CHECK_EQUAL(fl_image_row(&image, c, y)[x], sample_pixel(c, x, y));
}

static void test_regions(const SampleFile *file, int shrink)
{
    FlImage whole = decode_whole(file, shrink);
    size_t mark = fl_arena_mark(&arena);
    for (int round = 0; round < 150; round++) {
        FlRect region = random_region(whole.width, whole.height);
        FlImage part = decode_region(file, region, shrink),
                expected = fl_image_view(&whole, region);
        if (!is_same(&part, &expected))
            FAIL("%s at 1/%d: %dx%d at %d,%d differs", file->name, shrink, region.width,
                 region.height, region.x, region.y);
        fl_arena_rewind(&arena, mark);
    }
}

/* Returns the path of the second visit. */
static FlDecodePath test_with_index(const SampleFile *file)
{
    FlDecodeOptions options = plain;
    options.jpeg_index = fl_store_open(&(FlStoreOptions){.memory_bytes = 1 << 24});
    CHECK(options.jpeg_index);
    FlDecodePath paths[2];
    for (int visit = 0; visit < 2; visit++) {
        FlRect region = random_region(SAMPLE_WIDTH, SAMPLE_HEIGHT);
        FlImage image, expected = decode_region(file, region, 1);
        FlImageInfo info;
        CHECK_EQUAL(probe(file->bytes, &options, &info), FL_OK);
        CHECK_EQUAL(fl_decoder_read(decoder, region, 1, &arena, &image, &paths[visit]), FL_OK);
        CHECK(is_same(&image, &expected));
    }
    CHECK_EQUAL(paths[0], paths[1] == FL_PATH_JPEG_INDEXED ? FL_PATH_JPEG_FIRST_VISIT : file->path);
    fl_store_release(options.jpeg_index);
    return paths[1];
}

static void test_cut_off(const SampleFile *file)
{
    for (size_t missing = 1; missing <= file->bytes.size; missing += 1 + missing / 16) {
        FlImage image;
        FlDecodePath path;
        FlBytes start = {file->bytes.data, file->bytes.size - missing};
        CHECK_EQUAL(decode(start, (FlRect){0, 0, 1, 1}, 1, &image, &path), FL_DECLINED);
        fl_arena_reset(&arena);
    }
}

static void test_damage(const SampleFile *file)
{
    int size = (int)file->bytes.size, declined = 0;
    for (int round = 0; round < 300; round++) {
        fl_arena_reset(&arena);
        uint8_t *copy = copy_with_slack(file->bytes, &arena);
        random_fill(&chance,
                    copy + random_int(&chance, 0, (round % 2 ? size : fl_min(size, 200)) - 1), 1);
        FlImageInfo info;
        FlImage image;
        FlDecodePath path;
        FlStatus status = probe((FlBytes){copy, size}, &plain, &info);
        if (status == FL_OK)
            status = fl_decoder_read(decoder, random_region(info.width, info.height), 1, &arena,
                                     &image, &path);
        CHECK(status == FL_OK || status == FL_DECLINED);
        declined += status == FL_DECLINED;
    }
    CHECK(declined > 0);
}

static void test_pixel_limit(const SampleFile *file)
{
    FlImageInfo info;
    FlDecodeOptions options = {.max_pixels = SAMPLE_WIDTH * SAMPLE_HEIGHT};
    CHECK_EQUAL(probe(file->bytes, &options, &info), FL_OK);
    options.max_pixels--;
    CHECK_EQUAL(probe(file->bytes, &options, &info), FL_DECLINED);
}

/* EXIF names each orientation by the sides on which the first row and the first column belong. */
static void test_orientation(const SampleFile *jpeg, int tag)
{
    enum { TOP, BOTTOM, LEFT, RIGHT };
    static const int row_sides[] = {TOP, TOP, BOTTOM, BOTTOM, LEFT, RIGHT, RIGHT, LEFT};
    static const int column_sides[] = {LEFT, RIGHT, RIGHT, LEFT, TOP, TOP, BOTTOM, BOTTOM};
    uint8_t exif[] = "Exif\0\0MM\0*\0\0\0\10\0\1\1\22\0\3\0\0\0\1\0?\0\0\0\0\0";
    *(uint8_t *)memchr(exif, '?', sizeof exif) = tag;
    SampleFile turned = *jpeg;
    turned.bytes = jpeg_with_segment(jpeg->bytes, 0xE1, (FlBytes){exif, sizeof exif}, &arena);
    FlImage stored = decode_whole(jpeg, 1);
    FlImageInfo info;
    CHECK_EQUAL(probe(turned.bytes, &plain, &info), FL_OK);
    CHECK_EQUAL(info.width, tag > 4 ? SAMPLE_HEIGHT : SAMPLE_WIDTH);

    for (int round = 0; round < 20; round++) {
        FlRect region = random_region(info.width, info.height);
        FlImage part = decode_region(&turned, region, 1);
        for (int i = 0; i < part.width * part.height; i++) {
            int x = i % part.width, y = i / part.width, left = region.x + x, top = region.y + y;
            int distances[] = {top, info.height - 1 - top, left, info.width - 1 - left};
            const uint8_t *row = fl_image_row(&stored, round % 3, distances[row_sides[tag - 1]]);
            CHECK_EQUAL(fl_image_row(&part, round % 3, y)[x],
                        row[distances[column_sides[tag - 1]]]);
        }
    }
}

int main(void)
{
    decoder = fl_decoder_new();
    CHECK(decoder);
    int count;
    const SampleFile *files = sample_files(&count);
    for (const SampleFile *file = files; file < files + count; file++) {
        test_cut_off(file);
        test_damage(file);
        test_pixel_limit(file);
        FlDecodePath path = test_with_index(file);
        CHECK(file != files || path == FL_PATH_JPEG_INDEXED);
        if (file->lossless)
            test_lossless(file);
        for (int shrink = 1; shrink <= (file->path <= FL_PATH_LIBJPEG ? 8 : 1); shrink *= 2)
            test_regions(file, shrink);
    }
    for (int tag = 1; tag <= 8; tag++)
        test_orientation(files, tag);
    fl_decoder_free(decoder);
    fl_arena_free(&arena);
    return 0;
}
