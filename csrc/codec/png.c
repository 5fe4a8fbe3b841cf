/* Decodes PNG through libpng, which only inflates and unfilters: Pillow ignores gamma, profiles and
 * transparency when it converts, and keeps the high byte of a 16-bit sample. */
#include "codec/codec.h"

#ifdef FL_HAVE_PNG
#include <png.h>

#include "base/planar.h"
#include "codec/png_chunks.h"

typedef struct Reader {
    png_structp png;
    png_infop info;
    FlBytes input; /* This part is still unread. */
    FlArena *arena;
    bool out_of_memory;
} Reader;

typedef struct Png {
    FlPngLayout layout;
    Reader reader;
    /* For each channel, it maps a grey or palette sample to a level. */
    uint8_t levels[FL_MAX_CHANNELS][256];
} Png;

/* Warnings end here too: Pillow fails on some of what libpng forgives. */
static void give_up(png_structp png, png_const_charp message)
{
    (void)message;
    png_longjmp(png, 1);
}

static png_voidp allocate(png_structp png, png_alloc_size_t size)
{
    Reader *reader = png_get_mem_ptr(png);
    void *memory = fl_arena_alloc(reader->arena, size);
    reader->out_of_memory |= !memory;
    return memory;
}

static void leave_to_arena(png_structp png, png_voidp memory)
{
    (void)png;
    (void)memory;
}

static void supply(png_structp png, png_bytep to, size_t size)
{
    Reader *reader = png_get_io_ptr(png);
    if (size > reader->input.size)
        png_longjmp(png, 1);
    memcpy(to, reader->input.data, size);
    reader->input = fl_bytes_after(reader->input, size);
}

/* All that the reader holds is in the arena, so it is never destroyed. */
static bool open_reader(Reader *reader, FlBytes input, FlArena *arena)
{
    *reader = (Reader){.input = input, .arena = arena};
    reader->png = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, NULL, give_up, give_up, reader,
                                           allocate, leave_to_arena);
    reader->info = png_create_info_struct(reader->png);
    png_set_read_fn(reader->png, reader, supply);
    return reader->info != NULL;
}

static FlStatus failure(const Reader *reader)
{
    return reader->out_of_memory ? FL_NO_MEMORY : FL_DECLINED;
}

/* Checks a zlib stream against Pillow's limit. libpng applies a limit to texts alone, so the
 * stream is wrapped as the text of a file that ends where its pixels would start. */
static FlStatus check_inflated_size(Reader *reader, FlBytes stream, FlArena *arena)
{
    static const char head[] = FL_PNG_SIGNATURE "\0\0\0\15IHDR\0\0\0\1\0\0\0\1\10\0\0\0\0CRC."
                                                "SIZEzTXtk\0\0";
    static const char tail[] = "CRC.\0\0\0\0IDAT";
    enum { HEAD = sizeof head - 1, TAIL = sizeof tail - 1, KEYWORD_AND_METHOD = 3 };

    uint8_t *file = fl_arena_alloc(arena, HEAD + stream.size + TAIL);
    if (!file)
        return FL_NO_MEMORY;
    memcpy(file, head, HEAD);
    png_save_uint_32(file + HEAD - KEYWORD_AND_METHOD - 8, KEYWORD_AND_METHOD + stream.size);
    memcpy(file + HEAD, stream.data, stream.size);
    memcpy(file + HEAD + stream.size, tail, TAIL);
    if (!open_reader(reader, (FlBytes){file, HEAD + stream.size + TAIL}, arena))
        return failure(reader);
    if (setjmp(png_jmpbuf(reader->png)))
        return failure(reader);
    png_set_crc_action(reader->png, PNG_CRC_QUIET_USE, PNG_CRC_QUIET_USE);
    png_set_chunk_malloc_max(reader->png, FL_PNG_MAX_TEXT);
    png_read_info(reader->png, reader->info);
    return FL_OK;
}

static bool probe_png(void *state, FlBytes file, const FlDecodeOptions *options, FlHeader *header)
{
    FlPngLayout *layout = &((Png *)state)->layout;
    if (!fl_png_read_chunks(file, options, header, layout))
        return false;
    bool gray = layout->color_type == PNG_COLOR_TYPE_GRAY;
    header->has_labels =
        layout->color_type == PNG_COLOR_TYPE_PALETTE || (gray && layout->bit_depth > 1);
    /* Whether 16-bit grey is scaled or clipped depends on the dataset. */
    return !(gray && layout->bit_depth == 16);
}

static void fill_levels(Png *png, FlColorMode mode)
{
    const FlPngLayout *layout = &png->layout;
    bool indexed = layout->color_type == PNG_COLOR_TYPE_PALETTE;
    if (indexed && mode != FL_MODE_LABELS) {
        for (size_t i = 0; i < 256; i++)
            for (int c = 0; c < 3; c++)
                png->levels[c][i] =
                    3 * i + c < layout->palette.size ? layout->palette.data[3 * i + c] : 0;
        return;
    }
    int scale = indexed || layout->bit_depth >= 8 ? 1 : 255 / ((1 << layout->bit_depth) - 1);
    for (int i = 0; i < 256; i++)
        png->levels[0][i] = (uint8_t)(i * scale);
}

/* `step` is the bits from one pixel to the next, and `bit` where the first sample starts. */
static void look_up(uint8_t *restrict to, int width, const uint8_t *row, size_t bit, int step,
                    const uint8_t *levels)
{
    if (step >= 8) {
        for (int x = 0; x < width; x++)
            to[x] = levels[row[bit / 8 + (size_t)x * (step / 8)]];
        return;
    }
    for (int x = 0; x < width; x++, bit += step)
        to[x] = levels[row[bit / 8] >> (8 - step - bit % 8) & ((1 << step) - 1)];
}

static void convert_row(const Png *png, const uint8_t *row, int left, const FlImage *image, int y)
{
    int depth = png->layout.bit_depth;
    int step = depth * png_get_channels(png->reader.png, png->reader.info);
    bool indexed = png->layout.color_type == PNG_COLOR_TYPE_PALETTE;
    size_t bit = (size_t)left * step;
    if (step == 8 && !indexed) {
        memcpy(fl_image_row(image, 0, y), row + left, image->width);
    } else if (depth == 8 && step >= 24) {
        fl_split_row(image, y, row + bit / 8, step / 8);
    } else {
        for (int c = 0; c < image->channels; c++)
            look_up(fl_image_row(image, c, y), image->width, row, indexed ? bit : bit + c * depth,
                    step, png->levels[indexed ? c : 0]);
    }
}

/* Leaves through give_up when libpng fails. Every row is inflated, since Pillow would fail on
 * damage in any of them. */
static FlStatus decode(Png *png, const FlReadRequest *request, const FlImage *image)
{
    png_structp library = png->reader.png;
    png_infop info = png->reader.info;
    png_set_keep_unknown_chunks(library, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_read_info(library, info);
    /* Pillow verifies checksums only up to this point in the file. */
    png_set_crc_action(library, PNG_CRC_QUIET_USE, PNG_CRC_QUIET_USE);
    png_set_check_for_invalid_index(library, 0);
    int passes = png_set_interlace_handling(library);
    png_start_read_image(library);
    fill_levels(png, request->options->mode);

    /* The passes of an interlaced image fill in the same rows. */
    FlRect region = request->region;
    size_t row_size = png_get_rowbytes(library, info), stride = passes > 1 ? row_size : 0;
    uint8_t *rows = fl_arena_alloc(png->reader.arena, stride * (region.height - 1) + row_size);
    if (!rows)
        return FL_NO_MEMORY;
    int height = (int)png_get_image_height(library, info);
    for (int pass = 1; pass <= passes; pass++) {
        for (int y = -region.y; y < height - region.y; y++) {
            uint8_t *row = y >= 0 && y < region.height ? rows + y * stride : NULL;
            png_read_row(library, row, NULL);
            if (row && pass == passes)
                convert_row(png, row, region.x, image, y);
        }
    }
    return FL_OK;
}

static FlStatus read_pixels(Png *png, const FlReadRequest *request, FlArena *arena,
                            const FlImage *image)
{
    if (!open_reader(&png->reader, request->file, arena))
        return failure(&png->reader);
    if (setjmp(png_jmpbuf(png->reader.png)))
        return failure(&png->reader);
    return decode(png, request, image);
}

static FlStatus read_png(void *state, const FlReadRequest *request, FlArena *arena, FlImage *image,
                         FlDecodePath *path)
{
    Png *png = state;
    bool color =
        (png->layout.color_type & PNG_COLOR_MASK_COLOR) && request->options->mode != FL_MODE_LABELS;
    FlRect region = request->region;
    if (!fl_image_alloc(image, arena, region.width, region.height, color ? 3 : 1, 1))
        return FL_NO_MEMORY;
    size_t mark = fl_arena_mark(arena);
    FlStatus status = FL_OK;
    for (int i = 0; i < png->layout.suspect_count && status == FL_OK; i++) {
        status = check_inflated_size(&png->reader, png->layout.suspects[i], arena);
        fl_arena_rewind(arena, mark);
    }
    if (status == FL_OK)
        status = read_pixels(png, request, arena, image);
    fl_arena_rewind(arena, mark);
    *path = FL_PATH_PNG;
    return status;
}

const FlCodec fl_png_codec = {sizeof(Png), probe_png, read_png, NULL};
#endif
