/* Decodes PNG with the parts in png/. Pillow fails on damage anywhere in a file, so all of it is
 * inflated and checked, unless an index shows that these same bytes have passed before. */
#include "codec/codec.h"

#ifdef FL_HAVE_PNG
#include "base/numeric.h"
#include "codec/png/chunks.h"
#include "codec/png/index.h"
#include "codec/png/interlace.h"

typedef struct Png {
    FlPngLayout layout;
    FlPngSuspects suspects;
    FlPngIndex index; /* It has no store until the file has been hashed. */
    FlPngConverter converter;
} Png;

typedef struct Read {
    Png *png;
    FlRect region;
    const FlImage *image;
    FlInflater *inflater;
    FlArena *arena;
} Read;

static bool probe_png(void *state, FlBytes file, const FlDecodeOptions *options, FlHeader *header)
{
    Png *png = state;
    const FlPngLayout *layout = &png->layout;
    png->index.store = NULL;
    if (!fl_png_read_chunks(file, options, header, &png->layout, &png->suspects))
        return false;
    /* No memory is spent on a size that the stream cannot fill. */
    if (fl_png_line_size(layout) * layout->height >
        FL_DEFLATE_MAX_RATIO * (uint64_t)layout->stream_size)
        return false;
    header->has_labels = (layout->color_type & FL_PNG_HAS_PALETTE) ||
                         (layout->color_type == 0 && layout->bit_depth > 1);
    header->has_wide_labels = fl_png_is_wide_grey(layout);
    return !fl_png_is_wide_grey(layout) || options->scales_16_bit ||
           options->mode == FL_MODE_LABELS;
}

static void open_index(Png *png, FlBytes file, const FlDecodeOptions *options)
{
    if (png->index.store || !options->jpeg_index || !fl_png_is_indexable(&png->layout))
        return;
    png->index = (FlPngIndex){options->jpeg_index, options->index_key, &png->layout};
    if (fl_hash_equals(options->index_key, (FlHash){0}))
        png->index.key = fl_png_index_key(file);
}

static bool recall_png(void *state, FlBytes file, const FlDecodeOptions *options, FlArena *arena,
                       FlHash *index_key)
{
    Png *png = state;
    open_index(png, file, options);
    if (!png->index.store)
        return false;
    *index_key = png->index.key;
    return fl_png_index_exists(&png->index, arena);
}

/* Reads the rows before `end`, and converts those of the region. `indexer` may be NULL. */
static bool read_rows(const Read *read, FlPngRows *rows, int end, FlPngIndexer *indexer)
{
    FlRect region = read->region;
    while (fl_png_rows_end(rows) < end) {
        if (!fl_png_rows_read(rows, end))
            return false;
        if (indexer)
            fl_png_indexer_note(indexer, rows);
        int last = fl_min(fl_png_rows_end(rows), region.y + region.height);
        for (int y = fl_max(rows->y, region.y); y < last; y++)
            fl_png_convert_row(&read->png->converter, fl_png_row(rows, y), region.x, read->image,
                               y - region.y);
    }
    return true;
}

static FlStatus read_from_index(const Read *read)
{
    FlRect region = read->region;
    int end = region.y + region.height;
    FlPngRows rows;
    FlStatus status = fl_png_index_seek(&read->png->index, region.y, end, region.x + region.width,
                                        read->inflater, &rows, read->arena);
    return status == FL_OK && !read_rows(read, &rows, end, NULL) ? FL_DECLINED : status;
}

static bool texts_are_short(const Read *read)
{
    const FlPngSuspects *suspects = &read->png->suspects;
    for (int i = 0; i < suspects->count; i++)
        if (!fl_inflater_start(read->inflater, suspects->streams[i], NULL) ||
            !fl_inflater_finish(read->inflater, FL_PNG_MAX_TEXT - 1))
            return false;
    return true;
}

/* With an indexer every row is unfiltered whole, since any may precede a restart point. */
static FlStatus read_all_rows(const Read *read, FlPngIndexer *indexer)
{
    const FlPngLayout *layout = &read->png->layout;
    FlRect part = indexer ? (FlRect){0, 0, layout->width, layout->height} : read->region;
    int end = part.y + part.height;
    FlPngRows rows;
    if (!fl_png_rows_init(&rows, read->inflater, layout, layout->width, end, part.x + part.width,
                          read->arena))
        return FL_NO_MEMORY;
    bool is_sound =
        read_rows(read, &rows, end, indexer) && fl_png_rows_check(&rows, layout->height);
    return is_sound ? FL_OK : FL_DECLINED;
}

/* Builds the index too, if the file is to have one. */
static FlStatus read_and_check(const Read *read)
{
    const Png *png = read->png;
    FlPngIndexer *indexer = png->index.store ? fl_png_indexer_new(&png->index, read->arena) : NULL;
    FlBytes stream = fl_png_stream(&png->layout, 0, png->layout.stream_size, read->arena);
    if (!stream.data || (png->index.store && !indexer))
        return FL_NO_MEMORY;
    FlInflateWatch *watch = indexer ? fl_png_indexer_watch(indexer) : NULL;
    if (!texts_are_short(read) || !fl_inflater_start(read->inflater, stream, watch))
        return FL_DECLINED;
    FlStatus status = png->layout.is_interlaced
                          ? fl_png_read_passes(read->inflater, &png->converter, read->region,
                                               read->image, read->arena)
                          : read_all_rows(read, watch ? indexer : NULL);
    if (status != FL_OK)
        return status;
    if (!fl_inflater_finish(read->inflater, 0))
        return FL_DECLINED;
    if (indexer)
        fl_png_indexer_save(indexer);
    return FL_OK;
}

static FlStatus decode(const Read *read, FlDecodePath *path)
{
    *path = FL_PATH_PNG;
    if (read->png->index.store) {
        size_t mark = fl_arena_mark(read->arena);
        *path = FL_PATH_PNG_INDEXED;
        FlStatus status = read_from_index(read);
        if (status != FL_DECLINED)
            return status;
        fl_arena_rewind(read->arena, mark);
        *path = FL_PATH_PNG_FIRST_VISIT;
    }
    return read_and_check(read);
}

static FlStatus read_png(void *state, const FlReadRequest *request, FlArena *arena, FlImage *image,
                         FlDecodePath *path)
{
    Png *png = state;
    FlRect region = request->region;
    FlPngConverter *converter = &png->converter;
    fl_png_converter_init(converter, &png->layout, request->options->mode);
    if (!fl_image_alloc(image, arena, region.width, region.height, converter->channels,
                        converter->depth))
        return FL_NO_MEMORY;
    /* A pipeline that uses every row would gain nothing from an index. */
    if (region.height < png->layout.height)
        open_index(png, request->file, request->options);
    size_t mark = fl_arena_mark(arena);
    Read read = {png, region, image, fl_inflater_new(arena), arena};
    FlStatus status = read.inflater ? decode(&read, path) : FL_NO_MEMORY;
    fl_arena_rewind(arena, mark);
    return status;
}

const FlCodec fl_png_codec = {sizeof(Png), probe_png, read_png, NULL, recall_png};
#endif
