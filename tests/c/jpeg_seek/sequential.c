/* Tests what only sequential files have. */
#include "jpeg_seek/fixture.h"

/* libjpeg-turbo does not interpolate chroma that is at most two samples wide. */
static void test_narrow_files(void)
{
    JpegRecipe recipe = plain(JPEG_SEQUENTIAL);
    recipe.content = JPEG_NOISE;
    for (recipe.luma_rows = 1; recipe.luma_rows <= 2; recipe.luma_rows++) {
        for (recipe.width = 1; recipe.width <= 34; recipe.width++) {
            recipe.height = random_int(&random_state, 1, 20);
            CHECK(check_jpeg(make(recipe), &random_state, 8));
        }
    }
}

static void test_files_of_many_strips(void)
{
    static const int sides[][2] = {{1100, 700}, {65500, 9}, {9, 20000}};
    for (size_t i = 0; i < FL_COUNT(sides); i++) {
        JpegRecipe recipe = random_jpeg_recipe(&random_state, 1);
        recipe.width = sides[i][0];
        recipe.height = sides[i][1];
        CHECK(accepts(make(recipe)));
    }
}

static void test_harmless_additions(void)
{
    JpegRecipe recipe = plain(JPEG_SEQUENTIAL);
    recipe.restart_interval = 3;
    FlBytes file = make(recipe), bare = without_jfif(file);
    CHECK(accepts(bare));
    CHECK(accepts(splice_in(file, file.size, 0, BYTES("trailing \xff\xd8\xff\x01 bytes"))));
    CHECK(accepts(
        jpeg_with_segment(file, 0xe1, BYTES("Exif\0\0II*\0\x08\0\0\0\0\0\0\0\0\0"), &arena)));
    CHECK(accepts(jpeg_with_segment(file, 0xe2, BYTES("ICC_PROFILE\0\1\1 a profile"), &arena)));
    CHECK(accepts(jpeg_with_segment(file, 0xfe, BYTES("a comment \xff\xd9"), &arena)));
    CHECK(accepts(jpeg_with_segment(bare, 0xee, BYTES("Adobe\0\x64\0\0\0\0\1"), &arena)));
    static const int markers[] = {0xc0, 0xd1, 0xd9};
    for (size_t i = 0; i < FL_COUNT(markers); i++)
        CHECK(accepts(splice_in(file, find(file, markers[i], 0), 0, BYTES("\xff\xff"))));
}

static void test_other_kinds_of_file(void)
{
    JpegRecipe recipe = plain(JPEG_SEQUENTIAL);
    recipe.luma_columns = 1;
    CHECK(!accepts(make(recipe)));
    recipe.luma_columns = 4;
    CHECK(!accepts(make(recipe)));
    FlBytes bare = without_jfif(make(plain(JPEG_SEQUENTIAL)));
    CHECK(!accepts(jpeg_with_segment(bare, 0xee, BYTES("Adobe\0\x64\0\0\0\0\0"), &arena)));
}

/* Empty blocks, of which the last starts with the longest DC code: fifteen ones and a zero. Sixteen
 * ones are no code, but a look-up that wraps around would find nothing amiss in them. */
static void test_sixteen_ones(void)
{
#define ONE_CODE_A_LENGTH "\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1"
#define ZEROS "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"
    FlBytes tables =
        BYTES("\xff\xc4\0\x44\0" ONE_CODE_A_LENGTH "\0" ZEROS "\x10" ONE_CODE_A_LENGTH "\1" ZEROS);
    JpegRecipe recipe = {.width = 8 * (27 * 8 + 1),
                         .height = 8,
                         .components = 1,
                         .luma_columns = 1,
                         .luma_rows = 1,
                         .quality = 90};
    FlBytes file = make(recipe);
    file = splice_in(file, find(file, DHT, 0), find(file, SOS, 0) - find(file, DHT, 0), tables);
    size_t start = find(file, SOS, 0) + 10;
    file = splice_in(file, start, file.size - 2 - start, BYTES(""));
    for (int i = 0; i < 27; i++)
        file = splice_in(file, start, 0, BYTES("\x49\x24\x92")); /* eight blocks of the bits 010 */
    CHECK(accepts(splice_in(file, file.size - 2, 0, BYTES("\xff\0\xfe\xbf"))));
    CHECK(!accepts(splice_in(file, file.size - 2, 0, BYTES("\xff\0\xff\0\x7f"))));
}

static void test_value_limits(void)
{
    int16_t block[64] = {0};
    JpegRecipe recipe = {.width = 8,
                         .height = 8,
                         .components = 1,
                         .luma_columns = 1,
                         .luma_rows = 1,
                         .quality = 100,
                         .coefficients = block};
    block[0] = -1024;
    CHECK(accepts(make(recipe)));
    block[0] = 0, block[9] = 1023, block[10] = 1023, block[17] = 1023; /* a corner beyond 700 */
    CHECK(!accepts(make(recipe)));
}

/* Values of one size get a code of one bit, so the largest possible share a look-up with the next
 * symbol. That is another value, an end of block, or after a full block no symbol at all. */
static void test_short_codes(void)
{
    int16_t block[64] = {0};
    JpegRecipe recipe = plain(JPEG_SEQUENTIAL);
    recipe.width = recipe.height = 8;
    recipe.quality = 100;
    recipe.optimised = true;
    recipe.coefficients = block;
    for (int round = 0; round < 8 * 8; round++) {
        int least = 1 << round / 8;
        for (int i = 1; i < 64; i++)
            block[i] = (int16_t)((random_one_in(&random_state, 2) ? 1 : -1) * (least + least / 16));
        block[63] = (int16_t)(round % 2 * block[63]);
        CHECK(accepts(make(recipe)));
    }
}

static void check_any_file(const char *path, FlBytes file, void *accepted)
{
    (void)path;
    *(int *)accepted += check_jpeg(file, &random_state, 2);
}

static void check_photograph(const char *path, FlBytes file, void *context)
{
    (void)context;
    if (!check_jpeg(file, &random_state, 2))
        FAIL("declined %s", path);
    FlJpegHeader header;
    CHECK(fl_jpeg_parse_header(&header, file.data, file.size));
    CHECK(fl_jpeg_index_shape(&header).size + 32 <= file.size * 35 / 1000);
}

static void test_shared_files(void)
{
    int accepted = 0;
    int photographs = visit_jpeg_files("../shared/data/imagenet", &arena, check_photograph, NULL);
    int others = visit_jpeg_files("../shared/data/formats", &arena, check_any_file, &accepted);
    CHECK(accepted >= others / 3);
    printf("shared files: %d photographs; accepted %d of %d others\n", photographs, accepted,
           others);
}

void run_sequential_tests(void)
{
    test_narrow_files();
    test_files_of_many_strips();
    test_harmless_additions();
    test_other_kinds_of_file();
    test_sixteen_ones();
    test_value_limits();
    test_short_codes();
    test_shared_files();
}
