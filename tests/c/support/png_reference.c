#include "support/png_reference.h"

#include "support/check.h"

#include <png.h>
#include <zlib.h>

static const struct {
    int type, depth;
} kinds[PNG_KINDS] = {{0, 1}, {0, 2}, {0, 4}, {0, 8}, {0, 16}, {2, 8}, {2, 16}, {3, 1},
                      {3, 2}, {3, 4}, {3, 8}, {4, 8}, {4, 16}, {6, 8}, {6, 16}};

static void fail(png_structp png, png_const_charp message)
{
    (void)png;
    FAIL("libpng: %s", message);
}

static void ignore(png_structp png, png_const_charp message)
{
    (void)png;
    (void)message;
}

PngRecipe random_png_recipe(Random *random, int width, int height)
{
    PngRecipe recipe = {.width = width, .height = height};
    recipe.kind = random_int(random, 0, PNG_KINDS - 1);
    recipe.interlaced = random_one_in(random, 4);
    recipe.level = random_int(random, 0, 6);
    recipe.strategy = random_int(random, Z_DEFAULT_STRATEGY, Z_FIXED);
    recipe.memory_level = random_int(random, 1, 9);
    recipe.flush_rows = random_one_in(random, 4) ? random_int(random, 1, 30) : 0;
    recipe.chunk_size = 6 << random_int(random, 0, 18);
    return recipe;
}

static void paint_row(uint8_t *row, size_t size, Random *random)
{
    for (size_t at = 0; at < size;) {
        uint64_t bits = random_bits(random);
        bool changes = bits % 3;
        for (size_t end = at + 1 + (bits >> 8) % 60; at < end && at < size; at++)
            row[at] += changes ? random_bits(random) % 11 - 5 : 0;
    }
}

FlBytes write_png(const PngRecipe *recipe, Random *random)
{
    char *data;
    size_t size;
    FILE *stream = open_memstream(&data, &size);
    CHECK(stream);
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, fail, ignore);
    png_infop info = png_create_info_struct(png);
    int type = kinds[recipe->kind].type, depth = kinds[recipe->kind].depth;
    png_init_io(png, stream);
    png_set_IHDR(png, info, recipe->width, recipe->height, depth, type, recipe->interlaced, 0, 0);
    if (type == PNG_COLOR_TYPE_PALETTE) {
        png_color palette[256];
        random_fill(random, palette, sizeof palette);
        png_set_PLTE(png, info, palette, random_int(random, 1, 1 << depth));
        png_set_check_for_invalid_index(png, 0);
    }
    png_set_compression_level(png, recipe->level);
    png_set_compression_strategy(png, recipe->strategy);
    png_set_compression_mem_level(png, recipe->memory_level);
    png_set_compression_buffer_size(png, recipe->chunk_size);
    png_set_flush(png, recipe->flush_rows);
    png_set_filter(png, 0, PNG_ALL_FILTERS);
    png_write_info(png, info);

    size_t row_size = png_get_rowbytes(png, info);
    uint8_t *row = malloc(row_size);
    CHECK(row);
    random_fill(random, row, row_size);
    for (int i = 0, count = recipe->height * png_set_interlace_handling(png); i < count; i++) {
        paint_row(row, row_size, random);
        png_write_row(png, row);
        png_set_filter(png, 0, PNG_FILTER_NONE << random_int(random, 0, 4));
    }
    png_write_end(png, NULL);
    png_destroy_write_struct(&png, &info);
    free(row);
    fclose(stream);
    return (FlBytes){(uint8_t *)data, size};
}

static void supply(png_structp png, png_bytep to, size_t size)
{
    FlBytes *rest = png_get_io_ptr(png);
    CHECK(size <= rest->size);
    memcpy(to, rest->data, size);
    *rest = fl_bytes_after(*rest, size);
}

static int sample_at(const uint8_t *row, size_t number, int depth)
{
    if (depth == 16)
        return (int)fl_big_endian(row + 2 * number, 2);
    size_t bit = number * depth;
    return row[bit / 8] >> (8 - depth - bit % 8) & ((1 << depth) - 1);
}

static void convert_row(png_structp png, png_infop info, const uint8_t *row, const FlImage *image,
                        int y)
{
    int type = png_get_color_type(png, info), depth = png_get_bit_depth(png, info), colors = 0;
    int channels = png_get_channels(png, info);
    png_colorp palette = NULL;
    png_get_PLTE(png, info, &palette, &colors);
    for (int c = 0; c < image->channels; c++) {
        uint8_t *to = fl_image_row(image, c, y);
        for (int x = 0; x < image->width; x++) {
            int value = sample_at(row, (size_t)x * channels + (channels >= 3 ? c : 0), depth);
            if (image->depth == 4)
                ((int32_t *)to)[x] = value;
            else if (type == PNG_COLOR_TYPE_PALETTE && image->channels == 3)
                to[x] = value < colors ? ((uint8_t *)&palette[value])[c] : 0;
            else if (type == PNG_COLOR_TYPE_GRAY)
                to[x] = (uint8_t)(value * 255.0 / ((1 << depth) - 1) +
                                  0.5); // NOLINT(bugprone-incorrect-roundings)
            else
                to[x] = depth == 16 ? value >> 8 : value;
        }
    }
}

FlImage read_png_with_libpng(FlBytes file, FlColorMode mode, FlArena *arena)
{
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, NULL, fail, ignore);
    png_infop info = png_create_info_struct(png);
    png_set_read_fn(png, &file, supply);
    /* These make libpng as lenient as Pillow. */
    png_set_option(png, PNG_MAXIMUM_INFLATE_WINDOW, PNG_OPTION_ON);
    png_set_user_limits(png, FL_MAX_SIDE, FL_MAX_SIDE);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_read_info(png, info);
    png_set_crc_action(png, PNG_CRC_QUIET_USE, PNG_CRC_QUIET_USE);

    int width = (int)png_get_image_width(png, info), height = (int)png_get_image_height(png, info);
    bool labels = mode == FL_MODE_LABELS, is_wide = labels && png_get_bit_depth(png, info) == 16;
    size_t row_size = png_get_rowbytes(png, info);
    uint8_t *rows = fl_arena_alloc(arena, row_size * height);
    FlImage image;
    CHECK(rows && fl_image_alloc(&image, arena, width, height, labels ? 1 : 3, is_wide ? 4 : 1));
    for (int i = 0, count = height * png_set_interlace_handling(png); i < count; i++)
        png_read_row(png, rows + i % height * row_size, NULL);
    for (int y = 0; y < height; y++)
        convert_row(png, info, rows + y * row_size, &image, y);
    png_destroy_read_struct(&png, &info, NULL);
    return image;
}
