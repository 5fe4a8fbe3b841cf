/* The PNG decoder against libpng and zlib. An input is a choice, a seed and a payload: deflate
 * blocks, or patches to good blocks, to a good file or to a good index. So no corpus is needed. */
#include "base/numeric.h"
#include "codec/png/chunks.h"
#include "support/check.h"
#include "support/jpeg_check.h"
#include "support/png_check.h"

enum { BLOCKS, PATCHED_BLOCKS, PATCHED_FILE, PATCHED_INDEX, INPUT_KINDS };

static FlBytes payload;

/* Each patch is a number, an offset of two bytes and a value. Those of this number apply. */
static size_t patch(uint8_t *bytes, size_t size, int number)
{
    for (FlBytes rest = payload; rest.size >= 4; rest = fl_bytes_after(rest, 4))
        if (number < 0 || rest.data[0] % 8 == number)
            bytes[fl_big_endian(rest.data + 1, 2) % size] = rest.data[3];
    return size;
}

static void fuzz_small_file(int kind, Random *random)
{
    int width = random_size(random, 40), height = random_size(random, 40);
    PngRecipe recipe = random_png_recipe(random, width, height);
    if (kind == PATCHED_BLOCKS)
        recipe.chunk_size = 1 << 16;
    FlBytes file = write_png(&recipe, random);
    uint8_t *bytes = (uint8_t *)file.data;
    if (kind == PATCHED_FILE) {
        patch(bytes, file.size, -1);
        repair_png_checksums(bytes, file.size);
        check_png(file, random, 2);
    } else {
        FlPngLayout layout;
        CHECK(fl_png_read_chunks(file, &(FlDecodeOptions){0}, &(FlHeader){0}, &layout,
                                 &(FlPngSuspects){0}));
        /* The blocks follow the chunk's and the stream's headers, and precede a checksum. */
        uint8_t *blocks = (uint8_t *)layout.pixel_chunks.data + 8 + 2;
        check_deflate((FlBytes){blocks, patch(blocks, layout.stream_size - 2 - 4, -1)});
    }
    free(bytes);
}

static void fuzz_index(Random *random)
{
    static const PngRecipe recipe = {
        600, 600, PNG_KIND_RGB, .level = 1, .memory_level = 6, .chunk_size = 8192};
    static FlBytes file;
    static FlStore *store;
    FlImage image;
    FlDecodePath path;
    if (!store) {
        file = write_png(&recipe, &(Random){1});
        store = new_memory_store();
        CHECK_EQUAL(decode_png(file, FL_MODE_RGB, store, (FlRect){0, 0, 1, 1}, &image, &path),
                    FL_OK);
    }
    FlStore *damaged = copy_png_index(file, store, patch);
    FlRect region = random_rect(random, recipe.width, recipe.height);
    region.height = fl_min(region.height, 20);
    CHECK_EQUAL(decode_png(file, FL_MODE_RGB, damaged, region, &image, &path), FL_OK);
    fl_store_release(damaged);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 3)
        return 0;
    Random random = {fl_big_endian(data + 1, 2)};
    payload = (FlBytes){data + 3, size - 3};
    int kind = data[0] % INPUT_KINDS;
    if (kind == BLOCKS)
        check_deflate(payload);
    else if (kind == PATCHED_INDEX)
        fuzz_index(&random);
    else
        fuzz_small_file(kind, &random);
    return 0;
}
