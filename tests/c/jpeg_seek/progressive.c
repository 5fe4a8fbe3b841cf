/* Tests what only progressive files have. In libjpeg's script, scan 0 is DC; 1 and 4 are luma,
 * refined by 5 and 9; 6 refines DC; the rest are chroma. */
#include "jpeg_seek/fixture.h"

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
    JpegRecipe flat = plain(JPEG_LIBJPEG_SCRIPT);
    flat.width = flat.height = 1500;
    flat.content = JPEG_FLAT;
    CHECK(accepts(make(flat)));
}

static void test_segments_between_scans(void)
{
    FlBytes file = make(plain(JPEG_LIBJPEG_SCRIPT));
    size_t scan = find(file, SOS, 3), end = file.size - 2;
    CHECK(accepts(splice_in(file, scan, 0, BYTES("\xff\xfe\0\4hi"))));
    CHECK(accepts(splice_in(file, end, 0, BYTES("\xff\xe5\0\4hi"))));
    CHECK(accepts(splice_in(file, find(file, SOS, 6), 0, BYTES("\xff\xff"))));
    CHECK(accepts(splice_in(file, file.size, 0, BYTES("trailing \xff\xd8\xff\x01 bytes"))));
    CHECK(declines(splice_in(file, find(file, SOS, 6), 0, BYTES("\0"))));
    CHECK(declines(splice_in(file, scan, 0, BYTES("\xff\xd8"))));
    CHECK(declines(splice_in(file, scan, 0, BYTES("\xff\xdc\0\4\0\x32"))));
    CHECK(declines(splice_in(file, scan, 0, (FlBytes){file.data + find(file, SOF2, 0), 19})));

    /* A new quantiser counts for the components that have had no scan yet, and for no others. */
    JpegRecipe recipe = plain(JPEG_JPEGLI_SCRIPT);
    file = make(recipe);
    uint8_t quantiser[69] = {0xff, DQT, 0, 67, 1};
    memset(quantiser + 5, 2, 64);
    for (int i = 1; i <= 3; i++)
        CHECK(accepts(
            splice_in(file, find(file, SOS, i), 0, (FlBytes){quantiser, sizeof quantiser})));
}

static void test_irregular_scripts(void)
{
    FlBytes file = make(plain(JPEG_LIBJPEG_SCRIPT));
    size_t end = file.size - 2, last = find(file, SOS, 9), luma = find(file, SOS, 4);
    for (int scans = 1; scans < 10; scans++) {
        size_t cut = find(file, SOS, scans);
        CHECK(declines(splice_in(file, cut, end - cut, BYTES(""))));
    }
    CHECK(declines(splice_in(file, end, 0, (FlBytes){file.data + last, end - last})));
    CHECK(declines(with_byte(file, luma + 5, 9)));    /* no such component */
    CHECK(declines(with_byte(file, luma + 6, 3)));    /* no such table */
    CHECK(declines(with_byte(file, luma + 7, 5)));    /* overlaps the band before */
    CHECK(declines(with_byte(file, luma + 7, 0)));    /* DC with AC */
    CHECK(declines(with_byte(file, luma + 8, 64)));   /* ends beyond the block */
    CHECK(declines(with_byte(file, last + 9, 0x20))); /* two bits at once */
    CHECK(declines(with_byte(file, last + 9, 0)));    /* starts the band again */
}

/* A refinement passes up to 63 known coefficients at once, which is more than a window holds. */
static void test_long_runs_of_corrections(void)
{
    int16_t block[64];
    JpegRecipe recipe = plain(JPEG_LIBJPEG_SCRIPT);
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

void run_progressive_tests(void)
{
    test_large_files();
    test_segments_between_scans();
    test_irregular_scripts();
    test_long_runs_of_corrections();
}
