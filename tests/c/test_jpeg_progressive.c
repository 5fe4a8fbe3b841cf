/* The seeking JPEG decoder against libjpeg-turbo, on progressive files.
 *
 *   test_jpeg_progressive [--seed N] */
#include "base/numeric.h"
#include "codec/jpeg/index.h"
#include "codec/jpeg/marker_codes.h"
#include "support/check.h"
#include "support/jpeg_check.h"
#include "support/sample_files.h"

#define BYTES(literal) ((FlBytes){(const uint8_t *)(literal), sizeof(literal) - 1})

static Random random_state = {1};
static FlArena arena;

/* Its scans: 0 is DC; 1 and 4 are luma, refined by 5 and 9; 6 refines DC; the rest are chroma. */
static const JpegRecipe plain = {.width = 70,
                                 .height = 50,
                                 .components = 3,
                                 .luma_columns = 2,
                                 .luma_rows = 2,
                                 .quality = 90,
                                 .content = JPEG_TEXTURED,
                                 .script = JPEG_LIBJPEG_SCRIPT};

static FlBytes make(JpegRecipe recipe)
{
    fl_arena_reset(&arena);
    return make_jpeg(&recipe, &random_state, &arena);
}

static bool accepts(FlBytes file)
{
    return check_jpeg(file, &random_state, 4);
}

/* The offset of such a marker, after `skipped` others. */
static size_t find(FlBytes file, int marker, int skipped)
{
    const uint8_t *found = file.data;
    for (; skipped >= 0; skipped--) {
        found = memmem(found + 1, file.data + file.size - found - 1, (uint8_t[]){0xff, marker}, 2);
        CHECK(found);
    }
    return found - file.data;
}

static FlBytes splice(FlBytes file, size_t at, size_t removed, FlBytes inserted)
{
    return splice_bytes(file, at, removed, inserted, &arena);
}

static FlBytes with_byte(FlBytes file, size_t at, uint8_t value)
{
    return splice(file, at, 1, (FlBytes){&value, 1});
}

static FlStatus read_corner(FlBytes file, FlStore *store, bool *indexed)
{
    FlJpegSeeker *seeker = fl_jpeg_seeker_new();
    const uint8_t *data = copy_with_slack(file, &arena);
    int width, height;
    FlImage image;
    CHECK(seeker);
    FlStatus status = fl_jpeg_seeker_probe(seeker, data, file.size, &width, &height);
    if (status == FL_OK)
        status =
            fl_jpeg_seeker_read(seeker, store, (FlRect){0, 0, 1, 1}, 1, &arena, &image, indexed);
    fl_jpeg_seeker_free(seeker);
    return status;
}

/* The fault must be found even for a region that is far from it. */
static bool declines(FlBytes file)
{
    return !accepts(file) && read_corner(file, NULL, &(bool){0}) == FL_DECLINED;
}

static void test_random_files(void)
{
    for (int round = 0; round < 500; round++) {
        FlBytes file = make(random_progressive_recipe(&random_state, round % 4 ? 70 : 400));
        CHECK(accepts(file));
        CHECK(jpeg_index_size(file, &arena, &(FlHash){0}) <= 1 + file.size * 75 / 1000);
    }
}

/* These have many strips, and grids from the finest to the coarsest. The last is flat, so its runs
 * are as long as the format allows. */
static void test_large_files(void)
{
    static const int sides[][2] = {{65500, 9}, {9, 20000}, {700, 500}};
    for (int i = 0; i < 2 + 2 * JPEG_CONTENTS; i++) {
        JpegRecipe recipe = random_progressive_recipe(&random_state, 1);
        recipe.width = sides[fl_min(i, 2)][0];
        recipe.height = sides[fl_min(i, 2)][1];
        recipe.content = i % JPEG_CONTENTS;
        CHECK(accepts(make(recipe)));
    }
    JpegRecipe flat = plain;
    flat.width = flat.height = 1500;
    flat.content = JPEG_FLAT;
    CHECK(accepts(make(flat)));
}

static void test_segments_between_scans(void)
{
    FlBytes file = make(plain);
    size_t scan = find(file, SOS, 3), end = file.size - 2;
    CHECK(accepts(splice(file, scan, 0, BYTES("\xff\xfe\0\4hi"))));
    CHECK(accepts(splice(file, end, 0, BYTES("\xff\xe5\0\4hi"))));
    CHECK(accepts(splice(file, find(file, SOS, 6), 0, BYTES("\xff\xff"))));
    CHECK(accepts(splice(file, file.size, 0, BYTES("trailing \xff\xd8\xff\x01 bytes"))));
    CHECK(declines(splice(file, scan, 0, BYTES("\xff\xd8"))));
    CHECK(declines(splice(file, scan, 0, BYTES("\xff\xdc\0\4\0\x32"))));
    CHECK(declines(splice(file, scan, 0, (FlBytes){file.data + find(file, SOF2, 0), 19})));

    /* A new quantiser counts for the components that have had no scan yet, and for no others. */
    JpegRecipe recipe = plain;
    recipe.script = JPEG_JPEGLI_SCRIPT;
    file = make(recipe);
    uint8_t quantiser[69] = {0xff, DQT, 0, 67, 1};
    memset(quantiser + 5, 2, 64);
    for (int i = 1; i <= 3; i++)
        CHECK(accepts(splice(file, find(file, SOS, i), 0, (FlBytes){quantiser, sizeof quantiser})));
}

static void test_irregular_scripts(void)
{
    FlBytes file = make(plain);
    size_t end = file.size - 2, last = find(file, SOS, 9), luma = find(file, SOS, 4);
    for (int scans = 1; scans < 10; scans++) {
        size_t cut = find(file, SOS, scans);
        CHECK(declines(splice(file, cut, end - cut, BYTES(""))));
    }
    CHECK(declines(splice(file, end, 0, (FlBytes){file.data + last, end - last})));
    CHECK(declines(with_byte(file, luma + 5, 9)));    /* no such component */
    CHECK(declines(with_byte(file, luma + 6, 3)));    /* no such table */
    CHECK(declines(with_byte(file, luma + 7, 5)));    /* overlaps the band before */
    CHECK(declines(with_byte(file, luma + 7, 0)));    /* DC with AC */
    CHECK(declines(with_byte(file, luma + 8, 64)));   /* ends beyond the block */
    CHECK(declines(with_byte(file, last + 9, 0x20))); /* two bits at once */
    CHECK(declines(with_byte(file, last + 9, 0)));    /* starts the band again */
}

static void test_irregular_streams(void)
{
    JpegRecipe recipe = plain;
    recipe.restart_interval = 3;
    FlBytes file = make(recipe);
    size_t restart = find(file, RST0 + 2, 5), end = file.size - 2, frame = find(file, SOF2, 0);
    for (size_t size = 0; size < file.size; size += size + 20 < file.size ? 13 : 1)
        CHECK(declines((FlBytes){file.data, size}));
    CHECK(declines(with_byte(file, restart + 1, RST0 + 3)));
    CHECK(declines(splice(file, restart, 2, BYTES(""))));
    CHECK(declines(splice(file, restart, 0, BYTES("\0"))));
    CHECK(declines(splice(file, find(file, SOS, 6), 0, BYTES("\0"))));
    CHECK(declines(splice(file, end, 0, BYTES("\0"))));
    CHECK(declines(splice(file, end, 0, BYTES("\xff\xd6"))));
    CHECK(declines(splice(file, end - 2, 2, BYTES(""))));
    CHECK(declines(with_byte(file, frame + 6, 200))); /* taller than its data */
    CHECK(declines(with_byte(file, frame + 6, 20)));
}

/* Near the limits on values, whatever is accepted must still equal libjpeg-turbo. */
static void test_value_ranges(void)
{
    int16_t block[64];
    JpegRecipe recipe = {
        .width = 8, .height = 8, .components = 1, .luma_columns = 1, .luma_rows = 1};
    recipe.coefficients = block;
    int accepted = 0, rounds = 300;
    for (int round = 0; round < rounds; round++) {
        memset(block, 0, sizeof block);
        recipe.script = random_int(&random_state, 1, JPEG_SCRIPTS - 1);
        recipe.quality = random_one_in(&random_state, 2) ? 100 : random_int(&random_state, 90, 99);
        int limit = random_size(&random_state, 1023);
        for (int count = random_size(&random_state, 100); count > 0; count--)
            block[random_int(&random_state, 0, 63)] =
                (int16_t)random_int(&random_state, -limit, limit);
        accepted += accepts(make(recipe));
    }
    CHECK(accepted > rounds / 10 && accepted < rounds * 9 / 10);
}

/* A refinement passes up to 63 known coefficients at once, which is more than a window holds. */
static void test_long_runs_of_corrections(void)
{
    int16_t block[64];
    JpegRecipe recipe = plain;
    recipe.width = recipe.height = 8;
    recipe.quality = 100;
    recipe.coefficients = block;
    for (int gap = 0; gap < 2 * 64; gap++) {
        for (int i = 0; i < 64; i++)
            block[i] = (int16_t)(random_int(&random_state, 4, 7) * (i % 3 ? 1 : -1));
        block[gap / 2] = (int16_t)(gap % 2);
        CHECK(accepts(make(recipe)));
    }
}

static void test_mutated_files(void)
{
    int accepted = 0, rounds = 2400;
    FlBytes file = {0};
    for (int round = 0; round < rounds; round++) {
        if (round % 15 == 0)
            file = make(random_progressive_recipe(&random_state, 80));
        size_t at = random_int(&random_state, 0, (int)file.size - 1);
        accepted +=
            accepts(with_byte(file, at, file.data[at] ^ 1 << random_int(&random_state, 0, 7)));
    }
    CHECK(accepted > rounds / 10 && accepted < rounds * 9 / 10);
}

static void test_stored_values(void)
{
    FlBytes file = make(plain);
    FlHash key;
    jpeg_index_size(file, &arena, &key);
    bool indexed = false;
    FlStore *store = new_memory_store();
    fl_store_put(store, key, (uint8_t[]){FL_JPEG_IRREGULAR}, 1);
    CHECK_EQUAL(read_corner(file, store, &indexed), FL_DECLINED);
    fl_store_release(store);

    /* Neither a value of the wrong size nor the sequential decoder's refusal is heeded. */
    store = new_memory_store();
    fl_store_put(store, key, (uint8_t[]){FL_JPEG_REGULAR, 0, 0}, 3);
    fl_store_put(store, fl_jpeg_index_key(file.data, file.size), (uint8_t[]){FL_JPEG_IRREGULAR}, 1);
    CHECK(read_corner(file, store, &indexed) == FL_OK && !indexed);
    CHECK(read_corner(file, store, &indexed) == FL_OK && indexed);
    fl_store_release(store);
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "--seed") == 0)
        random_state.state = strtoull(argv[2], NULL, 10);
    else if (argc != 1)
        FAIL("usage: %s [--seed N]", argv[0]);
    test_random_files();
    test_large_files();
    test_segments_between_scans();
    test_irregular_scripts();
    test_irregular_streams();
    test_value_ranges();
    test_long_runs_of_corrections();
    test_mutated_files();
    test_stored_values();
    fl_arena_free(&arena);
    return 0;
}
