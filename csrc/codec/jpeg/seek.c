#include "codec/jpeg/seek.h"

#include <stdlib.h>

#include "codec/jpeg/progressive/checkpoints.h"
#include "codec/jpeg/progressive/read.h"
#include "codec/jpeg/render.h"
#include "codec/jpeg/scan.h"
#include "codec/jpeg/strips.h"

struct FlJpegSeeker {
    const uint8_t *data;
    size_t size;
    int channels; /* The read gives this many. */
    FlBytes *memo;
    FlJpegHeader header;
    FlJpegTables tables;
    bool is_progressive; /* If it is set, `progressive` takes the place of the two above. */
    FlJpegProgressive progressive;
    FlJpegScanner scan;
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
    seeker->memo = NULL;
    seeker->channels = header->components;
    *width = header->width;
    *height = header->height;
    return FL_OK;
}

void fl_jpeg_seeker_drop_chroma(FlJpegSeeker *seeker)
{
    seeker->channels = 1;
}

void fl_jpeg_seeker_use_memo(FlJpegSeeker *seeker, FlBytes *memo)
{
    seeker->memo = memo;
}

static FlStatus render_from_index(FlJpegSeeker *seeker, FlJpegRenderer *renderer,
                                  const FlJpegStream *stream, const FlJpegIndex *index,
                                  FlArena *arena)
{
    FlRect mcus = renderer->mcus;
    FlJpegStrips strips;
    FlStatus status =
        fl_jpeg_strips_init(&strips, &seeker->header, &seeker->tables, stream, index, mcus, arena);
    if (status != FL_OK)
        return status;
    for (int row = mcus.y; row < mcus.y + mcus.height; row++) {
        const int16_t *blocks = fl_jpeg_strips_row(&strips, row, arena);
        if (!blocks)
            return FL_NO_MEMORY;
        fl_jpeg_render_row(renderer, row, blocks);
    }
    return FL_OK;
}

static FlStatus render_from_scan(FlJpegScanner *scan, FlJpegRenderer *renderer, FlArena *arena)
{
    FlRect mcus = renderer->mcus;
    size_t mcu_size = (size_t)scan->header->mcu_blocks * 64 * sizeof(int16_t);
    int16_t *blocks = fl_arena_alloc(arena, (mcus.width + 1) * mcu_size);
    if (!blocks)
        return FL_NO_MEMORY;
    memset((char *)blocks + mcus.width * mcu_size, 0, mcu_size);
    for (int row = mcus.y; row < mcus.y + mcus.height; row++) {
        if (!fl_jpeg_scan_decode(scan, row * scan->header->mcu_columns + mcus.x, mcus.width,
                                 blocks))
            return FL_DECLINED;
        fl_jpeg_render_row(renderer, row, blocks);
    }
    return fl_jpeg_scan_finish(scan, NULL) ? FL_OK : FL_DECLINED;
}

/* A speculative scan is so fast that it pays to decode the region again, from the new index. */
static FlStatus read_first_time(FlJpegSeeker *seeker, FlJpegVisit *visit, FlJpegRenderer *renderer,
                                FlJpegIndex index, FlArena *arena)
{
    const FlJpegHeader *header = &seeker->header;
    uint8_t *value = fl_arena_alloc(arena, index.size);
    if (!value)
        return FL_NO_MEMORY;
    value[0] = FL_JPEG_REGULAR;
    index.value = value;
    visit->index = (FlBytes){value, index.size};
    FlJpegStream stream;
    FlStatus status = fl_jpeg_stream_init(&stream, header, UINT32_MAX, arena);
    if (status != FL_OK)
        return status;
    fl_jpeg_scan_start(&seeker->scan, header, &seeker->tables, &stream, &index, value);

    size_t mark = fl_arena_mark(arena);
    FlJpegSpeculativeScan speculative;
    status = fl_jpeg_speculative_scan(&speculative, header, &seeker->tables, &stream, arena);
    if (status == FL_OK && !fl_jpeg_scan_finish(&seeker->scan, &speculative))
        return FL_DECLINED;
    fl_arena_rewind(arena, mark);
    if (status == FL_DECLINED)
        return render_from_scan(&seeker->scan, renderer, arena);
    return status == FL_OK ? render_from_index(seeker, renderer, &stream, &index, arena) : status;
}

static FlStatus read_sequential(FlJpegSeeker *seeker, FlJpegVisit *visit, FlArena *arena)
{
    const FlJpegHeader *header = &seeker->header;
    FlJpegRenderer renderer;
    if (!fl_jpeg_renderer_init(&renderer, header, visit->region, visit->shrink, visit->image,
                               arena))
        return FL_NO_MEMORY;
    FlJpegIndex index = fl_jpeg_index_shape(header);
    index.value = visit->index.data;
    visit->indexed =
        index.value && visit->index.size == index.size && index.value[0] == FL_JPEG_REGULAR;
    if (!visit->indexed)
        return read_first_time(seeker, visit, &renderer, index, arena);
    FlJpegStream stream;
    FlStatus status = fl_jpeg_stream_init(
        &stream, header, fl_jpeg_bits_needed(header, &index, renderer.mcus), arena);
    return status == FL_OK ? render_from_index(seeker, &renderer, &stream, &index, arena) : status;
}

static FlStatus decode(FlJpegSeeker *seeker, FlJpegVisit *visit, FlArena *arena)
{
    return seeker->is_progressive ? fl_jpeg_read_progressive(&seeker->progressive, visit, arena)
                                  : read_sequential(seeker, visit, arena);
}

/* A refusal is stored like an index. */
static FlStatus decode_with_store(FlJpegSeeker *seeker, FlStore *store, FlJpegVisit *visit,
                                  FlArena *arena)
{
    FlHash key = seeker->is_progressive ? fl_jpeg_progressive_key(seeker->data, seeker->size)
                                        : fl_jpeg_index_key(seeker->data, seeker->size);
    FlBytes *index = &visit->index;
    index->data = fl_store_get(store, key, arena, &index->size);
    if (index->data && index->size == 1 && index->data[0] == FL_JPEG_IRREGULAR)
        return FL_DECLINED;
    FlStatus status = decode(seeker, visit, arena);
    if (status == FL_OK && !visit->indexed)
        fl_store_put(store, key, index->data, index->size);
    else if (status == FL_DECLINED && !visit->indexed)
        fl_store_put(store, key, (uint8_t[]){FL_JPEG_IRREGULAR}, 1);
    return status;
}

FlStatus fl_jpeg_seeker_read(FlJpegSeeker *seeker, FlStore *store, FlRect region, int shrink,
                             FlArena *arena, FlImage *image, bool *indexed)
{
    size_t before_image = fl_arena_mark(arena);
    if (!fl_image_alloc(image, arena, region.width, region.height, seeker->channels, 1))
        return FL_NO_MEMORY;
    size_t after_image = fl_arena_mark(arena);
    FlBytes *memo = seeker->memo;
    FlJpegVisit visit = {region, shrink, image, memo ? *memo : (FlBytes){0},
                         .builds_index = store != NULL};
    FlStatus status = store && !visit.index.data ? decode_with_store(seeker, store, &visit, arena)
                                                 : decode(seeker, &visit, arena);
    *indexed = visit.indexed;
    if (status == FL_OK && memo && !memo->data && visit.index.data)
        *memo = visit.index;
    else
        fl_arena_rewind(arena, status == FL_OK ? after_image : before_image);
    return status;
}
