/* The seeking JPEG decoder against libjpeg-turbo.
 *
 *   test_jpeg_seek [--seed N]        runs the tests
 *   test_jpeg_seek --corpus FOLDER   writes seeds for fuzz_jpeg into an existing folder */
#include "base/numeric.h"
#include "codec/jpeg/index.h"
#include "support/check.h"
#include "support/jpeg_check.h"
#include "support/sample_files.h"

#define BYTES(literal) ((FlBytes){(const uint8_t *)(literal), sizeof(literal) - 1})

static Random random_state = {1};
static FlArena arena;

static const JpegRecipe plain = {.width = 70,
                                 .height = 50,
                                 .components = 3,
                                 .luma_columns = 2,
                                 .luma_rows = 2,
                                 .quality = 90,
                                 .content = JPEG_TEXTURED};

static FlBytes make(JpegRecipe recipe)
{
    fl_arena_reset(&arena);
    return make_jpeg(&recipe, &random_state, &arena);
}

static bool accepts(FlBytes file)
{
    return check_jpeg(file, &random_state, 3);
}

/* The offset of the first such marker. */
static size_t find(FlBytes file, int marker)
{
    const uint8_t *found = memmem(file.data, file.size, (uint8_t[]){0xff, marker}, 2);
    CHECK(found);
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

static FlBytes without_jfif(FlBytes file)
{
    return splice(file, find(file, 0xe0), 18, BYTES(""));
}

static void test_random_files(void)
{
    for (int round = 0; round < 400; round++)
        CHECK(accepts(make(random_jpeg_recipe(&random_state, round % 8 ? 70 : 400))));
}

/* libjpeg-turbo does not interpolate chroma that is at most two samples wide. */
static void test_narrow_files(void)
{
    JpegRecipe recipe = plain;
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
    JpegRecipe recipe = plain;
    recipe.restart_interval = 3;
    FlBytes file = make(recipe), bare = without_jfif(file);
    CHECK(accepts(bare));
    CHECK(accepts(splice(file, file.size, 0, BYTES("trailing \xff\xd8\xff\x01 bytes"))));
    CHECK(accepts(
        jpeg_with_segment(file, 0xe1, BYTES("Exif\0\0II*\0\x08\0\0\0\0\0\0\0\0\0"), &arena)));
    CHECK(accepts(jpeg_with_segment(file, 0xe2, BYTES("ICC_PROFILE\0\1\1 a profile"), &arena)));
    CHECK(accepts(jpeg_with_segment(file, 0xfe, BYTES("a comment \xff\xd9"), &arena)));
    CHECK(accepts(jpeg_with_segment(bare, 0xee, BYTES("Adobe\0\x64\0\0\0\0\1"), &arena)));
    static const int markers[] = {0xc0, 0xd1, 0xd9};
    for (size_t i = 0; i < FL_COUNT(markers); i++)
        CHECK(accepts(splice(file, find(file, markers[i]), 0, BYTES("\xff\xff"))));
}

static void test_other_kinds_of_file(void)
{
    JpegRecipe recipe = plain;
    recipe.luma_columns = 1;
    CHECK(!accepts(make(recipe)));
    recipe.luma_columns = 4;
    CHECK(!accepts(make(recipe)));
    FlBytes bare = without_jfif(make(plain));
    CHECK(!accepts(jpeg_with_segment(bare, 0xee, BYTES("Adobe\0\x64\0\0\0\0\0"), &arena)));
}

static void test_irregular_files(void)
{
    JpegRecipe recipe = plain;
    recipe.restart_interval = 3;
    FlBytes file = make(recipe);
    size_t restart = find(file, 0xd2), end = file.size - 2, frame = find(file, 0xc0);
    for (size_t size = 0; size < file.size; size += size + 20 < file.size ? 17 : 1)
        CHECK(!accepts((FlBytes){file.data, size}));
    CHECK(!accepts(with_byte(file, restart + 1, 0xd3)));
    CHECK(!accepts(splice(file, restart, 2, BYTES(""))));
    CHECK(!accepts(splice(file, restart, 0, BYTES("\0"))));
    CHECK(!accepts(splice(file, end, 0, BYTES("\0"))));
    CHECK(!accepts(splice(file, end, 0, BYTES("\xff\xd6"))));
    CHECK(!accepts(splice(file, end - 3, 3, BYTES(""))));
    CHECK(!accepts(splice(file, end - 9, 6, BYTES("\xff\0\xff\0\xff\0")))); /* no such code */
    CHECK(!accepts(with_byte(file, frame + 6, 200))); /* taller than its data */
    CHECK(!accepts(with_byte(file, frame + 6, 20)));
    CHECK(!accepts(with_byte(file, find(file, 0xe0) + 9, 2))); /* JFIF 2 */
    CHECK(!accepts(splice(file, frame, 0, BYTES("junk"))));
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
    file = splice(file, find(file, 0xc4), find(file, 0xda) - find(file, 0xc4), tables);
    size_t start = find(file, 0xda) + 10;
    file = splice(file, start, file.size - 2 - start, BYTES(""));
    for (int i = 0; i < 27; i++)
        file = splice(file, start, 0, BYTES("\x49\x24\x92")); /* eight blocks of the bits 010 */
    CHECK(accepts(splice(file, file.size - 2, 0, BYTES("\xff\0\xfe\xbf"))));
    CHECK(!accepts(splice(file, file.size - 2, 0, BYTES("\xff\0\xff\0\x7f"))));
}

/* Near the limits on values, whatever is accepted must still equal libjpeg-turbo. */
static void test_value_ranges(void)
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

    int accepted = 0, rounds = 300;
    for (int round = 0; round < rounds; round++) {
        memset(block, 0, sizeof block);
        recipe.quality = random_one_in(&random_state, 2) ? 100 : random_int(&random_state, 90, 99);
        int limit = random_size(&random_state, 1023);
        for (int count = random_size(&random_state, 100); count > 0; count--)
            block[random_int(&random_state, 0, 63)] =
                (int16_t)random_int(&random_state, -limit, limit);
        accepted += accepts(make(recipe));
    }
    CHECK(accepted > rounds / 10 && accepted < rounds * 9 / 10);
}

/* Values of one size get a code of one bit, so the largest possible share a look-up with the next
 * symbol. That is another value, an end of block, or after a full block no symbol at all. */
static void test_short_codes(void)
{
    int16_t block[64] = {0};
    JpegRecipe recipe = plain;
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

static void test_mutated_files(void)
{
    int accepted = 0, rounds = 900;
    FlBytes file = {0};
    for (int round = 0; round < rounds; round++) {
        if (round % 15 == 0)
            file = make(random_jpeg_recipe(&random_state, 60));
        size_t at = random_int(&random_state, 0, (int)file.size - 1);
        accepted +=
            accepts(with_byte(file, at, file.data[at] ^ 1 << random_int(&random_state, 0, 7)));
    }
    CHECK(accepted > rounds / 10 && accepted < rounds * 9 / 10);
}

static FlStatus read_corner(FlBytes file, FlStore *store, bool *indexed)
{
    FlJpegSeeker *seeker = fl_jpeg_seeker_new();
    int width, height;
    FlImage image;
    CHECK(seeker && fl_jpeg_seeker_probe(seeker, file.data, file.size, &width, &height) == FL_OK);
    FlStatus status =
        fl_jpeg_seeker_read(seeker, store, (FlRect){0, 0, 1, 1}, 1, &arena, &image, indexed);
    fl_jpeg_seeker_free(seeker);
    return status;
}

static void test_stored_values(void)
{
    FlBytes file = make(plain);
    FlHash key = fl_jpeg_index_key(file.data, file.size);
    bool indexed;
    FlStore *store = new_memory_store();
    fl_store_put(store, key, (uint8_t[]){FL_JPEG_IRREGULAR}, 1);
    CHECK_EQUAL(read_corner(file, store, &indexed), FL_DECLINED);
    fl_store_release(store);

    store = new_memory_store();
    fl_store_put(store, key, (uint8_t[]){FL_JPEG_REGULAR, 0, 0}, 3);
    CHECK(read_corner(file, store, &indexed) == FL_OK && !indexed);
    CHECK(read_corner(file, store, &indexed) == FL_OK && indexed);
    fl_store_release(store);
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

static void write_corpus(const char *folder)
{
    for (int i = 0; i < 400; i++) {
        int side = i % 4 ? 40 : 100;
        FlBytes file =
            make((i < 200 ? random_jpeg_recipe : random_progressive_recipe)(&random_state, side));
        if (i % 16 == 0)
            file =
                jpeg_with_segment(without_jfif(file), 0xee, BYTES("Adobe\0\x64\0\0\0\0\1"), &arena);
        char path[4096];
        snprintf(path, sizeof path, "%s/seed-%03d.jpg", folder, i);
        FILE *out = fopen(path, "wb");
        if (!out || fwrite(file.data, 1, file.size, out) != file.size || fclose(out) != 0)
            FAIL("cannot write %s", path);
    }
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "--corpus") == 0) {
        write_corpus(argv[2]);
        return 0;
    }
    if (argc == 3 && strcmp(argv[1], "--seed") == 0)
        random_state.state = strtoull(argv[2], NULL, 10);
    else if (argc != 1)
        FAIL("usage: %s [--seed N | --corpus FOLDER]", argv[0]);
    test_random_files();
    test_narrow_files();
    test_files_of_many_strips();
    test_harmless_additions();
    test_other_kinds_of_file();
    test_irregular_files();
    test_sixteen_ones();
    test_value_ranges();
    test_short_codes();
    test_mutated_files();
    test_stored_values();
    test_shared_files();
    fl_arena_free(&arena);
    return 0;
}
