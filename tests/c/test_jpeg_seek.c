/* The seeking JPEG decoder against libjpeg-turbo. The tests here run on sequential and on
 * progressive files, and those in jpeg_seek/ on one kind.
 *
 *   test_jpeg_seek [--seed N]        runs the tests
 *   test_jpeg_seek --quick           runs as few of them as an emulator has time for
 *   test_jpeg_seek --corpus FOLDER   writes seeds for fuzz_jpeg into an existing folder */
#include "jpeg_seek/fixture.h"

static FlBytes make_random(bool is_progressive, int side)
{
    return make(
        (is_progressive ? random_progressive_recipe : random_jpeg_recipe)(&random_state, side));
}

static void test_random_files(bool is_progressive, int rounds)
{
    for (int round = 0; round < rounds; round++) {
        FlBytes file = make_random(is_progressive, round % (is_progressive ? 4 : 8) ? 70 : 400);
        CHECK(accepts(file));
        CHECK(jpeg_index_size(file, &arena, &(FlHash){0}) <= 1 + file.size * 75 / 1000);
    }
}

static void test_irregular_files(bool is_progressive)
{
    JpegRecipe recipe = plain(is_progressive ? JPEG_LIBJPEG_SCRIPT : JPEG_SEQUENTIAL);
    recipe.restart_interval = 3;
    FlBytes file = make(recipe);
    size_t restart = find(file, RST0 + 2, is_progressive ? 5 : 0), end = file.size - 2;
    size_t frame = find(file, is_progressive ? SOF2 : SOF0, 0);
    for (size_t size = 0; size < file.size; size += size + 20 < file.size ? 13 : 1)
        CHECK(declines((FlBytes){file.data, size}));
    CHECK(declines(with_byte(file, restart + 1, RST0 + 3)));
    CHECK(declines(splice_in(file, restart, 2, BYTES(""))));
    CHECK(declines(splice_in(file, restart, 0, BYTES("\0"))));
    CHECK(declines(splice_in(file, end, 0, BYTES("\0"))));
    CHECK(declines(splice_in(file, end, 0, BYTES("\xff\xd6"))));
    CHECK(declines(splice_in(file, end - 2, 2, BYTES(""))));
    CHECK(declines(splice_in(file, end - 9, 6, BYTES("\xff\0\xff\0\xff\0")))); /* no such code */
    CHECK(declines(with_byte(file, frame + 6, 200))); /* taller than its data */
    CHECK(declines(with_byte(file, frame + 6, 20)));
    CHECK(declines(with_byte(file, find(file, APP0, 0) + 9, 2))); /* JFIF 2 */
    CHECK(declines(splice_in(file, frame, 0, BYTES("junk"))));
}

/* Near the limits on values, whatever is accepted must still equal libjpeg-turbo. */
static void test_value_ranges(bool is_progressive)
{
    int16_t block[64];
    JpegRecipe recipe = {
        .width = 8, .height = 8, .components = 1, .luma_columns = 1, .luma_rows = 1};
    recipe.coefficients = block;
    int accepted = 0, rounds = 300;
    for (int round = 0; round < rounds; round++) {
        memset(block, 0, sizeof block);
        if (is_progressive)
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

static void test_mutated_files(bool is_progressive)
{
    int accepted = 0, rounds = is_progressive ? 2400 : 900;
    FlBytes file = {0};
    for (int round = 0; round < rounds; round++) {
        if (round % 15 == 0)
            file = make_random(is_progressive, 80);
        size_t at = random_int(&random_state, 0, (int)file.size - 1);
        accepted +=
            accepts(with_byte(file, at, file.data[at] ^ 1 << random_int(&random_state, 0, 7)));
    }
    CHECK(accepted > rounds / 10 && accepted < rounds * 9 / 10);
}

static void test_stored_values(bool is_progressive)
{
    FlBytes file = make(plain(is_progressive ? JPEG_LIBJPEG_SCRIPT : JPEG_SEQUENTIAL));
    FlHash key;
    jpeg_index_size(file, &arena, &key);
    bool indexed = false;
    FlStore *store = new_memory_store();
    fl_store_put(store, key, (uint8_t[]){FL_JPEG_IRREGULAR}, 1);
    CHECK_EQUAL(read_corner(file, store, &indexed), FL_DECLINED);
    fl_store_release(store);

    /* Neither a value of the wrong size nor the other decoder's refusal is heeded. */
    store = new_memory_store();
    fl_store_put(store, key, (uint8_t[]){FL_JPEG_REGULAR, 0, 0}, 3);
    if (is_progressive)
        fl_store_put(store, fl_jpeg_index_key(file.data, file.size), (uint8_t[]){FL_JPEG_IRREGULAR},
                     1);
    CHECK(read_corner(file, store, &indexed) == FL_OK && !indexed);
    CHECK(read_corner(file, store, &indexed) == FL_OK && indexed);
    fl_store_release(store);
}

static void write_corpus(const char *folder)
{
    for (int i = 0; i < 400; i++) {
        FlBytes file = make_random(i >= 200, i % 4 ? 40 : 100);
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
    if (argc == 2 && strcmp(argv[1], "--quick") == 0) {
        test_random_files(false, 60);
        test_random_files(true, 20);
        test_value_ranges(false);
        return 0;
    }
    if (argc == 3 && strcmp(argv[1], "--seed") == 0)
        random_state.state = strtoull(argv[2], NULL, 10);
    else if (argc != 1)
        FAIL("usage: %s [--seed N | --quick | --corpus FOLDER]", argv[0]);
    for (int is_progressive = 0; is_progressive <= 1; is_progressive++) {
        test_random_files(is_progressive, 500);
        test_irregular_files(is_progressive);
        test_value_ranges(is_progressive);
        test_mutated_files(is_progressive);
        test_stored_values(is_progressive);
    }
    run_sequential_tests();
    run_progressive_tests();
    fl_arena_free(&arena);
    return 0;
}
