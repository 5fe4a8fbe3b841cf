#include "support/jpeg_reference.h"

#include <dirent.h>
#include <setjmp.h>
#include <stdio.h>
#include <sys/stat.h>

#include <jpeglib.h>

#include "base/numeric.h"
#include "support/check.h"
#include "support/jpeg_scripts.h"
#include "support/sample_files.h"

static void *allocate(FlArena *arena, size_t size)
{
    void *memory = fl_arena_alloc(arena, size);
    CHECK(memory);
    return memory;
}

JpegRecipe random_jpeg_recipe(Random *random, int max_side)
{
    int sampling = random_int(random, 0, 2);
    JpegRecipe recipe = {
        .components = 3, .luma_columns = 1 + (sampling > 0), .luma_rows = 1 + (sampling > 1)};
    recipe.width = random_size(random, max_side);
    recipe.height = random_size(random, max_side);
    if (random_one_in(random, 5))
        recipe.components = 1;
    recipe.quality = random_one_in(random, 5) ? 100 : random_int(random, 1, 100);
    if (random_one_in(random, 3))
        recipe.restart_interval = random_size(random, 70);
    recipe.content = random_int(random, 0, JPEG_CONTENTS - 1);
    recipe.optimised = random_one_in(random, 2);
    recipe.wide_quantisers = recipe.quality >= 10 && random_one_in(random, 2);
    recipe.mixed_tables = random_one_in(random, 8);
    recipe.random_tables = random_one_in(random, 2);
    return recipe;
}

JpegRecipe random_progressive_recipe(Random *random, int max_side)
{
    JpegRecipe recipe = random_jpeg_recipe(random, max_side);
    recipe.script =
        random_one_in(random, 2) ? JPEG_RANDOM_SCRIPT : random_int(random, 1, JPEG_SCRIPTS - 1);
    if (random_one_in(random, 8))
        recipe.restart_rows = random_size(random, 3);
    return recipe;
}

static uint8_t paint(JpegContent content, Random *random, int x, int y, int c)
{
    int waves = abs((x * (c + 2) + y * (4 - c) + x * y / 64) % 510 - 255);
    int roughness = (x / 24 + y / 16) % 5 * 12;
    switch (content) {
    case JPEG_SMOOTH:
        return (uint8_t)waves;
    case JPEG_TEXTURED:
        return (uint8_t)fl_clamp(waves + random_int(random, -roughness, roughness), 0, 255);
    case JPEG_NOISE:
        return (uint8_t)random_bits(random);
    case JPEG_EXTREMES:
        return (x / 16 % 2 ? random_one_in(random, 2) : (x / 8 + y / (1 + x / 32)) % 2) ? 255 : 0;
    default:
        return (uint8_t)(90 * c + 30);
    }
}

static void write_pixels(j_compress_ptr encoder, const JpegRecipe *recipe, Random *random,
                         FlArena *arena)
{
    uint8_t *row = allocate(arena, (size_t)recipe->width * recipe->components);
    jpeg_start_compress(encoder, TRUE);
    for (int y = 0; y < recipe->height; y++) {
        for (int i = 0; i < recipe->width * recipe->components; i++)
            row[i] =
                paint(recipe->content, random, i / recipe->components, y, i % recipe->components);
        jpeg_write_scanlines(encoder, &row, 1);
    }
}

/* `planes` must last until the encoder has finished. */
static void write_coefficients(j_compress_ptr encoder, const JpegRecipe *recipe,
                               jvirt_barray_ptr *planes)
{
    j_common_ptr common = (j_common_ptr)encoder;
    for (int c = 0; c < recipe->components; c++)
        planes[c] = encoder->mem->request_virt_barray(
            common, JPOOL_IMAGE, TRUE, recipe->width / 8 + 2, recipe->height / 8 + 2, 2);
#if JPEG_LIB_VERSION >= 70 /* as on Ubuntu and in conda-forge */
    jpeg_calc_jpeg_dimensions(encoder);
#endif
    jpeg_write_coefficients(encoder, planes);
    JBLOCKARRAY rows = encoder->mem->access_virt_barray(common, planes[0], 0, 1, TRUE);
    memcpy(rows[0][0], recipe->coefficients, sizeof(JBLOCK));
}

static void randomise_table(JHUFF_TBL *table, Random *random)
{
    int count = 0;
    for (int length = 1; length <= 16; length++)
        count += table->bits[length];
    memset(table->bits, 0, sizeof table->bits);
    /* In 16-bit codes: what is left once every symbol has one, and all ones is set aside. */
    int spare = 65535 - count, longest_wish = random_int(random, 1, 16);
    for (int i = 0; i < count; i++) {
        int length = random_int(random, 1, longest_wish), other = random_int(random, 0, i);
        while ((1 << (16 - length)) - 1 > spare)
            length++;
        spare -= (1 << (16 - length)) - 1;
        table->bits[length]++;
        uint8_t symbol = table->huffval[i];
        table->huffval[i] = table->huffval[other];
        table->huffval[other] = symbol;
    }
}

FlBytes make_jpeg(const JpegRecipe *recipe, Random *random, FlArena *arena)
{
    struct jpeg_compress_struct encoder;
    struct jpeg_error_mgr errors;
    unsigned char *data = NULL;
    unsigned long size = 0;
    encoder.err = jpeg_std_error(&errors);
    errors.trace_level = -1;
    jpeg_create_compress(&encoder);
    jpeg_mem_dest(&encoder, &data, &size);
    encoder.image_width = recipe->width;
    encoder.image_height = recipe->height;
    encoder.input_components = recipe->components;
    encoder.in_color_space = recipe->components == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(&encoder);
    jpeg_set_quality(&encoder, recipe->quality, !recipe->wide_quantisers);
    encoder.comp_info[0].h_samp_factor = recipe->luma_columns;
    encoder.comp_info[0].v_samp_factor = recipe->luma_rows;
    encoder.restart_interval = recipe->restart_interval;
    encoder.optimize_coding = recipe->optimised;
    if (recipe->mixed_tables && recipe->components == 3)
        encoder.comp_info[2].dc_tbl_no = encoder.comp_info[2].ac_tbl_no = 0;
    for (int i = 0; recipe->random_tables && i < 2; i++) {
        randomise_table(encoder.dc_huff_tbl_ptrs[i], random);
        randomise_table(encoder.ac_huff_tbl_ptrs[i], random);
    }
    encoder.restart_in_rows = recipe->restart_rows;
    if (recipe->script != JPEG_SEQUENTIAL)
        set_jpeg_script(&encoder, recipe->script, random, arena);
    jvirt_barray_ptr planes[3];
    if (recipe->coefficients)
        write_coefficients(&encoder, recipe, planes);
    else
        write_pixels(&encoder, recipe, random, arena);
    jpeg_finish_compress(&encoder);
    jpeg_destroy_compress(&encoder);
    FlBytes file = {copy_with_slack((FlBytes){data, size}, arena), size};
    free(data);
    return file;
}

static void give_up(j_common_ptr decoder)
{
    longjmp(*(jmp_buf *)decoder->client_data, 1);
}

static void give_up_at_warning(j_common_ptr decoder, int level)
{
    if (level < 0)
        give_up(decoder);
}

static void read_pixels(j_decompress_ptr decoder, const FlRect *region, FlArena *arena,
                        JpegPixels *pixels)
{
    int height = (int)decoder->output_height;
    if (region) {
        JDIMENSION left = region->x, width = region->width;
        jpeg_crop_scanline(decoder, &left, &width);
        jpeg_skip_scanlines(decoder, region->y);
        height = region->height;
    }
    size_t stride = (size_t)decoder->output_width * decoder->output_components;
    *pixels = (JpegPixels){allocate(arena, stride * height), (int)decoder->output_width, height,
                           decoder->output_components};
    for (int y = 0; y < height; y++)
        jpeg_read_scanlines(decoder, &(JSAMPROW){pixels->values + y * stride}, 1);
    if (!region)
        jpeg_finish_decompress(decoder);
}

bool reference_decode(FlBytes file, int shrink, const FlRect *region, FlArena *arena,
                      JpegPixels *pixels)
{
    struct jpeg_decompress_struct decoder;
    struct jpeg_error_mgr errors;
    jmp_buf failure;
    decoder.err = jpeg_std_error(&errors);
    decoder.client_data = &failure;
    errors.error_exit = give_up;
    errors.emit_message = give_up_at_warning;
    jpeg_create_decompress(&decoder);
    if (setjmp(failure)) {
        jpeg_destroy_decompress(&decoder);
        return false;
    }
    jpeg_mem_src(&decoder, file.data, file.size);
    jpeg_read_header(&decoder, TRUE);
    decoder.scale_denom = shrink;
    jpeg_start_decompress(&decoder);
    read_pixels(&decoder, region, arena, pixels);
    jpeg_destroy_decompress(&decoder);
    return true;
}

static FlBytes read_file(const char *path, size_t size, FlArena *arena)
{
    uint8_t *data = allocate(arena, size);
    FILE *file = fopen(path, "rb");
    CHECK(file && fread(data, 1, size, file) == size);
    fclose(file);
    return (FlBytes){data, size};
}

int visit_jpeg_files(const char *folder, FlArena *arena,
                     void (*visit)(const char *path, FlBytes file, void *context), void *context)
{
    struct dirent **entries = NULL;
    int entry_count = scandir(folder, &entries, NULL, alphasort), count = 0;
    for (int i = 0; i < entry_count; i++) {
        char path[4096];
        struct stat status;
        snprintf(path, sizeof path, "%s/%s", folder, entries[i]->d_name);
        bool hidden = entries[i]->d_name[0] == '.';
        free(entries[i]);
        if (hidden || stat(path, &status) != 0)
            continue;
        if (S_ISDIR(status.st_mode)) {
            count += visit_jpeg_files(path, arena, visit, context);
            continue;
        }
        FlBytes file = read_file(path, status.st_size, arena);
        if (FL_STARTS_WITH(file, "\xff\xd8")) {
            visit(path, file, context);
            count++;
        }
    }
    free(entries);
    return count;
}
