/* The PNG decoder against libpng, and its inflater against zlib. */
#include <zlib.h>

#include "base/numeric.h"
#include "support/check.h"
#include "support/jpeg_check.h"
#include "support/png_check.h"

static Random chance = {1};

static const PngRecipe large = {
    900, 700, PNG_KIND_RGB, .level = 1, .memory_level = 8, .chunk_size = 8192};

static void free_bytes(FlBytes bytes)
{
    free((void *)bytes.data);
}

static FlBytes random_blocks(size_t size)
{
    enum { ROOM = 1 << 20 };
    static uint8_t text[1 << 18], blocks[ROOM];
    int letters = 1 << random_int(&chance, 0, 8);
    for (size_t i = 0; i < size; i++)
        text[i] = i > 9 && random_one_in(&chance, 2) ? text[i - 9] : random_bits(&chance) % letters;
    z_stream stream = {.next_in = text, .next_out = blocks, .avail_out = ROOM};
    int level = random_int(&chance, 0, 6), memory = random_int(&chance, 1, 9);
    CHECK_EQUAL(
        deflateInit2(&stream, level, Z_DEFLATED, -15, memory, random_int(&chance, 0, Z_FIXED)),
        Z_OK);
    while (size > 0) {
        stream.avail_in = random_int(&chance, 1, (int)size);
        size -= stream.avail_in;
        CHECK_EQUAL(deflate(&stream, random_int(&chance, Z_NO_FLUSH, Z_FULL_FLUSH)), Z_OK);
    }
    CHECK_EQUAL(deflate(&stream, Z_FINISH), Z_STREAM_END);
    deflateEnd(&stream);
    return (FlBytes){blocks, stream.total_out};
}

static void test_streams(void)
{
    for (int round = 0; round < 150; round++)
        CHECK(check_deflate(random_blocks(random_int(&chance, 0, 1 << round % 19))));
}

/* The checksum is made to fit, so only the rules of deflate can refuse these. */
static void test_damaged_streams(void)
{
    int accepted = 0, rounds = 0;
    for (int stream = 0; stream < 100; stream++) {
        FlBytes blocks = random_blocks(random_int(&chance, 1, 700));
        for (int i = 0; i < 100; i++, rounds++) {
            int bit = random_int(&chance, 0, 8 * fl_min((int)blocks.size, i % 2 ? 60 : 1000) - 1);
            ((uint8_t *)blocks.data)[bit / 8] ^= 1 << bit % 8;
            accepted += check_deflate(blocks);
            ((uint8_t *)blocks.data)[bit / 8] ^= 1 << bit % 8;
        }
    }
    CHECK(accepted > rounds / 10 && accepted < rounds * 9 / 10);
}

/* Each coded block here has 18 bits, for one zero byte. The last block is empty. */
static bool takes_tiny_blocks(size_t count)
{
    enum { BLOCK_BITS = 18, FIXED_CODES = 2, LAST = 1, ZERO = 0x0C << 3 };
    static uint8_t blocks[1 << 16];
    memset(blocks, 0, sizeof blocks);
    for (size_t i = 0; i <= count; i++) {
        size_t bit = i * BLOCK_BITS;
        unsigned block = (FIXED_CODES | (i < count ? ZERO : LAST)) << bit % 8;
        blocks[bit / 8] |= block & 0xFF;
        blocks[bit / 8 + 1] |= block >> 8;
    }
    return check_deflate((FlBytes){blocks, (count * BLOCK_BITS + 10 + 7) / 8});
}

static void test_a_stream_of_tiny_blocks(void)
{
    CHECK(takes_tiny_blocks(1000));
    CHECK(!takes_tiny_blocks(20000));
}

static void test_small_files(void)
{
    for (int round = 0; round < 400; round++) {
        int width = random_size(&chance, 90), height = random_size(&chance, 70);
        PngRecipe recipe = random_png_recipe(&chance, width, height);
        FlBytes file = write_png(&recipe, &chance);
        CHECK(check_png(file, &chance, 4));
        CHECK(!check_png((FlBytes){file.data, random_int(&chance, 0, (int)file.size - 1)}, &chance,
                         1));
        for (int i = 0; i < 4; i++) {
            random_fill(&chance, (uint8_t *)file.data + random_int(&chance, 0, (int)file.size - 1),
                        1);
            repair_png_checksums((uint8_t *)file.data, file.size);
            check_png(file, &chance, 2);
        }
        free_bytes(file);
    }
}

static void test_files_with_restart_points(void)
{
    static const struct {
        int kind, width, height;
    } shapes[] = {{2, 2301, 1000},           {3, 40, 27000},  {4, 700, 800},
                  {PNG_KIND_RGB, 12000, 40}, {10, 1200, 900}, {14, 400, 400}};
    for (size_t i = 0; i < FL_COUNT(shapes); i++) {
        PngRecipe recipe = random_png_recipe(&chance, shapes[i].width, shapes[i].height);
        recipe.kind = shapes[i].kind;
        recipe.interlaced = false;
        recipe.level = i > 0;
        recipe.chunk_size = fl_max(recipe.chunk_size, 500);
        FlBytes file = write_png(&recipe, &chance);
        CHECK(check_png(file, &chance, 14));
        free_bytes(file);
    }
}

static FlDecodePath visit(FlBytes file, FlStore *store, FlRect region)
{
    FlImage image;
    FlDecodePath path;
    CHECK_EQUAL(decode_png(file, FL_MODE_RGB, store, region, &image, &path), FL_OK);
    return path;
}

static size_t index_size;
static int points;

static size_t measure_and_drop_states(uint8_t *value, size_t size, int number)
{
    (void)value;
    index_size += size;
    points = number;
    return number == 0 ? size : 0;
}

static size_t damage_at_random(uint8_t *value, size_t size, int number)
{
    if (random_one_in(&chance, 8))
        return random_int(&chance, 0, (int)size);
    for (int i = random_int(&chance, 0, 2); i > 0; i--)
        random_fill(&chance, value + random_int(&chance, 0, number % 2 ? 60 : (int)size - 1), 1);
    return size;
}

static void test_index(void)
{
    FlBytes file = write_png(&large, &chance);
    FlStore *store = new_memory_store();
    FlRect top = {0, 0, 9, 9}, bottom = {0, large.height - 9, 9, 9};
    CHECK_EQUAL(visit(file, store, (FlRect){0, 0, 9, large.height}), FL_PATH_PNG);
    CHECK_EQUAL(visit(file, store, top), FL_PATH_PNG_FIRST_VISIT);
    for (int y = 0; y < large.height; y += 3)
        CHECK_EQUAL(visit(file, store, (FlRect){0, y, 1, 1}), FL_PATH_PNG_INDEXED);

    /* A cache may forget any value. */
    FlStore *partial = copy_png_index(file, store, measure_and_drop_states);
    CHECK(points >= 4 && index_size < file.size * 15 / 100);
    CHECK_EQUAL(visit(file, partial, top), FL_PATH_PNG_INDEXED);
    CHECK_EQUAL(visit(file, partial, bottom), FL_PATH_PNG_FIRST_VISIT);
    CHECK_EQUAL(visit(file, partial, bottom), FL_PATH_PNG_INDEXED);
    fl_store_release(partial);

    for (int round = 0; round < 60; round++) {
        FlStore *damaged = copy_png_index(file, store, damage_at_random);
        visit(file, damaged, random_rect(&chance, large.width, large.height));
        fl_store_release(damaged);
    }

    /* The index of the sound file does not vouch for one that is damaged far below the crop. */
    ((uint8_t *)file.data)[file.size - 100] ^= 1;
    for (int round = 0; round < 2; round++)
        CHECK_EQUAL(decode_png(file, FL_MODE_RGB, store, top, &(FlImage){0}, &(FlDecodePath){0}),
                    FL_DECLINED);
    fl_store_release(store);
    free_bytes(file);
}

static void test_a_size_that_the_stream_cannot_fill(void)
{
    FlBytes file =
        write_png(&(PngRecipe){1, 1, PNG_KIND_RGB, .memory_level = 8, .chunk_size = 99}, &chance);
    FlDecoder *decoder = fl_decoder_new();
    FlDecodeOptions options = {.max_pixels = FL_MAX_SIDE};
    CHECK(decoder);
    CHECK_EQUAL(fl_decoder_probe(decoder, file.data, file.size, &options, &(FlImageInfo){0}),
                FL_OK);
    ((uint8_t *)file.data)[17] = 0xFF; /* This is the second byte of the width. */
    repair_png_checksums((uint8_t *)file.data, file.size);
    CHECK_EQUAL(fl_decoder_probe(decoder, file.data, file.size, &options, &(FlImageInfo){0}),
                FL_DECLINED);
    fl_decoder_free(decoder);
    free_bytes(file);
}

int main(void)
{
    test_a_size_that_the_stream_cannot_fill();
    test_streams();
    test_damaged_streams();
    test_a_stream_of_tiny_blocks();
    test_small_files();
    test_files_with_restart_points();
    test_index();
    return 0;
}
