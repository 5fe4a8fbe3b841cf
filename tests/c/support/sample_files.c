#include "support/sample_files.h"

#include "support/check.h"

#include <jpeglib.h>
#include <png.h>
#include <webp/encode.h>

static uint8_t picture[SAMPLE_HEIGHT][SAMPLE_WIDTH][4];
static SampleFile files[24];
static int file_count;

uint8_t sample_pixel(int channel, int x, int y)
{
    return (uint8_t)(x * (3 + 5 * channel) + y * y / (1 + channel) + x * y % 7 * 9);
}

static void add(const char *name, FlDecodePath path, bool lossless, const void *data, size_t size)
{
    CHECK(size > 0);
    files[file_count++] = (SampleFile){name, {data, size}, path, lossless};
}

static void add_jpeg(const char *name, J_COLOR_SPACE space, int across, int down, bool progressive,
                     unsigned restart_interval)
{
    struct jpeg_compress_struct info;
    struct jpeg_error_mgr errors;
    unsigned char *data = NULL;
    unsigned long size = 0;
    info.err = jpeg_std_error(&errors);
    jpeg_create_compress(&info);
    jpeg_mem_dest(&info, &data, &size);
    info.image_width = SAMPLE_WIDTH;
    info.image_height = SAMPLE_HEIGHT;
    info.input_components = 4;
    info.in_color_space = space == JCS_YCCK ? JCS_CMYK : JCS_EXT_RGBX;
    jpeg_set_defaults(&info);
    jpeg_set_colorspace(&info, space);
    info.comp_info[0].h_samp_factor = across;
    info.comp_info[0].v_samp_factor = down;
    info.restart_interval = restart_interval;
    if (progressive)
        jpeg_simple_progression(&info);
    jpeg_start_compress(&info, TRUE);
    for (int y = 0; y < SAMPLE_HEIGHT; y++)
        jpeg_write_scanlines(&info, (JSAMPROW[]){(JSAMPROW)picture[y]}, 1);
    jpeg_finish_compress(&info);
    jpeg_destroy_compress(&info);
    bool is_usual = space == JCS_GRAYSCALE || (space == JCS_YCbCr && across <= 2 && down <= across);
    add(name, is_usual ? FL_PATH_JPEG : FL_PATH_LIBJPEG, false, data, size);
}

/* Repeats the latest JPEG with a byte too many after its scan, which libjpeg-turbo passes over. */
static void add_padded_jpeg(const char *name)
{
    FlBytes plain = files[file_count - 1].bytes;
    uint8_t *data = malloc(plain.size + 1);
    CHECK(data);
    memcpy(data, plain.data, plain.size - 2);
    memcpy(data + plain.size - 2, (uint8_t[]){0, 0xff, 0xd9}, 3);
    add(name, FL_PATH_LIBJPEG, false, data, plain.size + 1);
}

static void add_png(const char *name, int interlace, bool with_text)
{
    char *data, text[4000] = {0};
    size_t size;
    FILE *stream = open_memstream(&data, &size);
    CHECK(stream);
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    png_init_io(png, stream);
    png_set_IHDR(png, info, SAMPLE_WIDTH, SAMPLE_HEIGHT, 8, PNG_COLOR_TYPE_RGBA, interlace, 0, 0);
    if (with_text) {
        for (size_t i = 0; i + 1 < sizeof text; i++)
            text[i] = (char)('!' + i * i / 97 % 89);
        png_set_text(
            png, info,
            &(png_text){.compression = PNG_TEXT_COMPRESSION_zTXt, .key = "k", .text = text}, 1);
    }
    png_bytep rows[SAMPLE_HEIGHT];
    for (int y = 0; y < SAMPLE_HEIGHT; y++)
        rows[y] = (png_bytep)picture[y];
    png_set_rows(png, info, rows);
    png_write_png(png, info, PNG_TRANSFORM_IDENTITY, NULL);
    png_destroy_write_struct(&png, &info);
    fclose(stream);
    add(name, FL_PATH_PNG, true, data, size);
}

static void add_webp(const char *name, bool lossless)
{
    const uint8_t *pixels = (const uint8_t *)picture;
    int stride = sizeof picture[0];
    uint8_t *data;
    size_t size = lossless
                      ? WebPEncodeLosslessRGBA(pixels, SAMPLE_WIDTH, SAMPLE_HEIGHT, stride, &data)
                      : WebPEncodeRGBA(pixels, SAMPLE_WIDTH, SAMPLE_HEIGHT, stride, 70, &data);
    add(name, FL_PATH_WEBP, lossless, data, size);
}

static void add_npy(void)
{
    char *data, header[128];
    size_t size;
    FILE *stream = open_memstream(&data, &size);
    CHECK(stream);
    int length = snprintf(header, sizeof header,
                          "{'descr': '|u1', 'fortran_order': False, 'shape': (%d, %d, 3), } \n",
                          SAMPLE_HEIGHT, SAMPLE_WIDTH);
    fprintf(stream, "\x93NUMPY%c%c%c%c%s", 1, 0, length, 0, header);
    for (int y = 0; y < SAMPLE_HEIGHT; y++)
        for (int x = 0; x < SAMPLE_WIDTH; x++)
            fwrite(picture[y][x], 1, 3, stream);
    fclose(stream);
    add("npy", FL_PATH_NPY, true, data, size);
}

static void make_files(void)
{
    /* Never quite transparent, or the WebP encoder would drop the colour. */
    for (int y = 0; y < SAMPLE_HEIGHT; y++)
        for (int x = 0; x < SAMPLE_WIDTH; x++)
            for (int c = 0; c < 4; c++)
                picture[y][x][c] = sample_pixel(c, x, y) | (c == 3);
    add_jpeg("JPEG 2x2", JCS_YCbCr, 2, 2, false, 0);
    add_padded_jpeg("padded JPEG 2x2");
    add_jpeg("JPEG 1x1", JCS_YCbCr, 1, 1, false, 0);
    add_padded_jpeg("padded JPEG 1x1");
    add_jpeg("JPEG 2x1 with restarts", JCS_YCbCr, 2, 1, false, 3);
    add_padded_jpeg("padded JPEG 2x1 with restarts");
    add_jpeg("JPEG 1x2", JCS_YCbCr, 1, 2, false, 0);
    add_jpeg("JPEG 4x2", JCS_YCbCr, 4, 2, false, 0);
    add_jpeg("JPEG 2x4", JCS_YCbCr, 2, 4, false, 0);
    add_jpeg("JPEG 3x1", JCS_YCbCr, 3, 1, false, 0);
    add_jpeg("progressive JPEG", JCS_YCbCr, 2, 2, true, 0);
    add_jpeg("progressive JPEG 4x1", JCS_YCbCr, 4, 1, true, 0);
    add_jpeg("grey JPEG 2x2", JCS_GRAYSCALE, 2, 2, false, 0);
    add_jpeg("YCCK JPEG", JCS_YCCK, 2, 2, false, 0);
    add_png("PNG with text", PNG_INTERLACE_NONE, true);
    add_png("interlaced PNG", PNG_INTERLACE_ADAM7, false);
    add_webp("lossy WebP", false);
    add_webp("lossless WebP", true);
    add_npy();
}

const SampleFile *sample_files(int *count)
{
    if (file_count == 0)
        make_files();
    *count = file_count;
    return files;
}

uint8_t *copy_with_slack(FlBytes bytes, FlArena *arena)
{
    uint8_t *copy = fl_arena_alloc(arena, bytes.size);
    CHECK(copy);
    return memcpy(copy, bytes.data, bytes.size);
}

FlBytes jpeg_with_segment(FlBytes jpeg, int marker, FlBytes body, FlArena *arena)
{
    size_t length = body.size + 2;
    const uint8_t head[] = {0xFF, 0xD8, 0xFF, marker, length >> 8, length & 0xFF};
    uint8_t *file = fl_arena_alloc(arena, jpeg.size + 2 + length);
    CHECK(file && length <= UINT16_MAX);
    memcpy(file, head, sizeof head);
    memcpy(file + sizeof head, body.data, body.size);
    memcpy(file + sizeof head + body.size, jpeg.data + 2, jpeg.size - 2);
    return (FlBytes){file, jpeg.size + 2 + length};
}
