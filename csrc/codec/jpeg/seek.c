#include "codec/jpeg/seek.h"

#include <stdlib.h>

#include "codec/jpeg/progressive/read.h"
#include "codec/jpeg/render.h"
#include "codec/jpeg/scan.h"
#include "codec/jpeg/strips.h"

struct FlJpegSeeker {
    const uint8_t *data;
    size_t size;
    int channels; /* The read gives this many. */
    FlJpegHeader header;
    FlJpegTables tables;
    bool is_progressive; /* If it is set, `progressive` takes the place of the two above. */
    FlJpegProgressive progressive;
};

FlJpegSeeker *fl_jpeg_seeker_new(void)
{
    return calloc(1, sizeof(FlJpegSeeker));
}

void fl_jpeg_seeker_free(FlJpegSeeker *seeker)
{
    free(seeker);
}

FlStatus fl_jpeg_seeker_probe(FlJpegSeeker *seeker, const uint8_t *data, size_t size, int *width,
                              int *height)
{
    seeker->is_progressive = !fl_jpeg_parse_header(&seeker->header, data, size);
    if (seeker->is_progressive
            ? !fl_jpeg_probe_progressive(&seeker->progressive, (FlBytes){data, size})
            : !fl_jpeg_tables_init(&seeker->tables, &seeker->header))
        return FL_DECLINED;
    const FlJpegHeader *header =
        seeker->is_progressive ? &seeker->progressive.header : &seeker->header;
    seeker->data = data;
    seeker->size = size;
    seeker->channels = header->components;
    *width = header->width;
    *height = header->height;
    return FL_OK;
}

void fl_jpeg_seeker_drop_chroma(FlJpegSeeker *seeker)
{
    seeker->channels = 1;
}

/* Builds the index at the first visit to a file, and leaves the whole stream unstuffed. */
static FlStatus build_index(FlJpegSeeker *seeker, FlJpegIndex *index, FlJpegStream *stream,
                            FlArena *arena)
{
    uint8_t *value = fl_arena_alloc(arena, index->size);
    if (!value)
        return FL_NO_MEMORY;
    value[0] = FL_JPEG_REGULAR;
    index->value = value;
    FlStatus status = fl_jpeg_stream_init(stream, &seeker->header, UINT32_MAX, arena);
    if (status != FL_OK)
        return status;
    fl_jpeg_tables_need_lookup(&seeker->tables);
    return fl_jpeg_scan(&seeker->header, &seeker->tables, stream, index, value, arena);
}

/* Finds or builds the index, and enough of the stream for `mcus`. */
static FlStatus open_stream(FlJpegSeeker *seeker, FlStore *store, FlRect mcus, FlArena *arena,
                            FlJpegIndex *index, FlJpegStream *stream, bool *indexed)
{
    FlHash key = fl_jpeg_index_key(seeker->data, seeker->size);
    size_t size = 0;
    const uint8_t *value = fl_store_get(store, key, arena, &size);
    if (value && size == 1 && value[0] == FL_JPEG_IRREGULAR)
        return FL_DECLINED;
    *index = fl_jpeg_index_shape(&seeker->header);
    *indexed = value && size == index->size && value[0] == FL_JPEG_REGULAR;
    if (*indexed) {
        index->value = value;
        uint32_t bits = fl_jpeg_bits_needed(&seeker->header, index, mcus);
        return fl_jpeg_stream_init(stream, &seeker->header, bits, arena);
    }
    FlStatus status = build_index(seeker, index, stream, arena);
    if (status == FL_OK)
        fl_store_put(store, key, index->value, index->size);
    else if (status == FL_DECLINED)
        fl_store_put(store, key, (uint8_t[]){FL_JPEG_IRREGULAR}, 1);
    return status;
}

static FlStatus decode(FlJpegSeeker *seeker, FlStore *store, FlRect region, int shrink,
                       FlArena *arena, const FlImage *image, bool *indexed)
{
    if (seeker->is_progressive)
        return fl_jpeg_read_progressive(&seeker->progressive, store, region, shrink, arena, image,
                                        indexed);
    if (!store)
        return FL_DECLINED;
    FlJpegRenderer renderer;
    FlJpegIndex index;
    FlJpegStream stream;
    FlJpegStrips strips;
    if (!fl_jpeg_renderer_init(&renderer, &seeker->header, region, shrink, image, arena))
        return FL_NO_MEMORY;
    FlRect mcus = renderer.mcus;
    FlStatus status = open_stream(seeker, store, mcus, arena, &index, &stream, indexed);
    if (status == FL_OK)
        status = fl_jpeg_strips_init(&strips, &seeker->header, &seeker->tables, &stream, &index,
                                     mcus, arena);
    if (status != FL_OK)
        return status;
    for (int row = mcus.y; row < mcus.y + mcus.height; row++) {
        const int16_t *blocks = fl_jpeg_strips_row(&strips, row, arena);
        if (!blocks)
            return FL_NO_MEMORY;
        fl_jpeg_render_row(&renderer, row, blocks);
    }
    return FL_OK;
}

FlStatus fl_jpeg_seeker_read(FlJpegSeeker *seeker, FlStore *store, FlRect region, int shrink,
                             FlArena *arena, FlImage *image, bool *indexed)
{
    size_t before_image = fl_arena_mark(arena);
    if (!fl_image_alloc(image, arena, region.width, region.height, seeker->channels, 1))
        return FL_NO_MEMORY;
    size_t after_image = fl_arena_mark(arena);
    FlStatus status = decode(seeker, store, region, shrink, arena, image, indexed);
    fl_arena_rewind(arena, status == FL_OK ? after_image : before_image);
    return status;
}
