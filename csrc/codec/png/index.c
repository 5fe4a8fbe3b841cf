#include "codec/png/index.h"

#ifdef FL_HAVE_PNG
#include <isa-l/igzip_lib.h>

#include "base/numeric.h"
#include "codec/png/chunks.h"

/* Raise the version with any change to the layouts or to what is declined. It seeds the key, with
 * the letters "PNG", so values of other versions and formats are never seen. */
enum { FORMAT_VERSION = 1, SOUND = 1 };
#define KEY_SEED (UINT64_C(0x504E47) << 32 | FORMAT_VERSION)

enum {
    MIN_STREAM_SIZE = 32 << 10,
    MIN_SIZE_FOR_POINTS = 1 << 20, /* It counts inflated bytes, as the spacing does. */
    MIN_SPACING = 128 << 10,
    BUDGET_PERCENT = 14,
    /* This covers a point's line in the list, and what the store adds to a value. */
    RECORD_OVERHEAD = 64,
};

struct FlPngIndexer {
    const FlPngIndex *index;
    FlInflateWatch watch; /* The row is put after its window, which makes a state. */
    struct isal_zstream *compressor;
    uint8_t *compressor_memory;
    uint8_t *list; /* This is the index's value. */
    size_t count;
    uint8_t *states; /* These are compressed, and lie end to end. */
    uint32_t *state_sizes;
    size_t used, budget;
};

bool fl_png_is_indexable(const FlPngLayout *layout)
{
    return !layout->is_interlaced && layout->stream_size >= MIN_STREAM_SIZE;
}

FlHash fl_png_index_key(FlBytes file)
{
    return fl_hash(file.data, file.size, KEY_SEED);
}

FlHash fl_png_state_key(FlHash index_key, uint64_t bit)
{
    return fl_hash_onto(index_key, &bit, sizeof bit);
}

static FlInflatePoint point_in(const uint8_t *list, size_t number)
{
    FlInflatePoint point;
    memcpy(&point, list + 1 + number * sizeof point, sizeof point);
    return point;
}

/* Returns the first row that lies wholly after a point. */
static int first_row(const FlPngLayout *layout, FlInflatePoint point)
{
    uint64_t line = fl_png_line_size(layout);
    return (int)((point.offset + line - 1) / line);
}

static size_t state_size(const FlPngLayout *layout)
{
    return FL_DEFLATE_WINDOW + fl_png_row_size(layout, layout->width);
}

static const uint8_t *get_list(const FlPngIndex *index, FlArena *arena, size_t *count)
{
    size_t size = 0;
    const uint8_t *list = fl_store_get(index->store, index->key, arena, &size);
    *count = size / sizeof(FlInflatePoint);
    return list && size % sizeof(FlInflatePoint) == 1 && list[0] == SOUND ? list : NULL;
}

bool fl_png_index_exists(const FlPngIndex *index, FlArena *arena)
{
    size_t count;
    return get_list(index, arena, &count) != NULL;
}

/* Gives the window, and puts the row before the point's first above the group. */
static FlStatus load_state(const FlPngIndex *index, FlInflatePoint point, FlPngRows *rows,
                           FlArena *arena, FlBytes *window)
{
    size_t packed_size = 0, size = state_size(index->layout);
    FlHash key = fl_png_state_key(index->key, point.bit);
    const uint8_t *packed = fl_store_get(index->store, key, arena, &packed_size);
    if (!packed)
        return FL_DECLINED;
    struct inflate_state *library = fl_arena_alloc(arena, sizeof *library);
    uint8_t *state = fl_arena_alloc(arena, size);
    if (!library || !state)
        return FL_NO_MEMORY;
    isal_inflate_init(library);
    library->next_in = (uint8_t *)packed;
    library->avail_in = packed_size;
    library->next_out = state;
    library->avail_out = size;
    if (isal_inflate_stateless(library) != ISAL_DECOMP_OK || library->avail_out != 0)
        return FL_DECLINED;

    *window = (FlBytes){state, FL_DEFLATE_WINDOW};
    rows->y = first_row(index->layout, point);
    uint8_t *above = fl_png_row(rows, rows->y - 1);
    const uint8_t *left = above - rows->group.pixel_size;
    for (size_t i = 0; i < rows->group.size; i++)
        above[i] = state[FL_DEFLATE_WINDOW + i] + left[i];
    return FL_OK;
}

FlStatus fl_png_index_seek(const FlPngIndex *index, int top, int end, int columns,
                           FlInflater *inflater, FlPngRows *rows, FlArena *arena)
{
    const FlPngLayout *layout = index->layout;
    size_t count;
    const uint8_t *list = get_list(index, arena, &count);
    if (!list)
        return FL_DECLINED;
    uint64_t line = fl_png_line_size(layout), end_byte = layout->stream_size;
    FlInflatePoint from = {FL_ZLIB_HEADER_BITS, 0};
    for (size_t i = 0; i < count; i++) {
        FlInflatePoint point = point_in(list, i);
        if (point.offset <= top * line)
            from = point;
        else if (point.offset >= end * line)
            end_byte = fl_min_u64(end_byte, point.bit / 8 + 1);
    }
    if (from.bit / 8 >= end_byte)
        return FL_DECLINED;

    FlBytes stream = fl_png_stream(layout, from.bit / 8, end_byte, arena), window = {0};
    if (!stream.data ||
        !fl_png_rows_init(rows, inflater, layout, layout->width, end, columns, arena))
        return FL_NO_MEMORY;
    FlStatus status = from.offset ? load_state(index, from, rows, arena, &window) : FL_OK;
    if (status != FL_OK)
        return status;
    fl_inflater_restart(inflater, stream, from.bit % 8, window, end * line - from.offset);
    return fl_inflater_read(inflater, NULL, rows->y * line - from.offset) ? FL_OK : FL_DECLINED;
}

FlPngIndexer *fl_png_indexer_new(const FlPngIndex *index, FlArena *arena)
{
    const FlPngLayout *layout = index->layout;
    uint64_t inflated_size = fl_png_line_size(layout) * layout->height;
    size_t most_points = inflated_size / MIN_SPACING;
    FlPngIndexer *indexer = fl_arena_alloc(arena, sizeof *indexer);
    uint8_t *list = fl_arena_alloc(arena, 1 + most_points * sizeof(FlInflatePoint));
    if (!indexer || !list)
        return NULL;
    list[0] = SOUND;
    *indexer = (FlPngIndexer){.index = index, .list = list};
    if (inflated_size < MIN_SIZE_FOR_POINTS)
        return indexer;

    indexer->budget = layout->stream_size * BUDGET_PERCENT / 100;
    indexer->watch.earliest.offset = state_size(layout) * 100 / BUDGET_PERCENT;
    indexer->watch.window = fl_arena_alloc(arena, state_size(layout));
    indexer->compressor = fl_arena_alloc(arena, sizeof *indexer->compressor);
    indexer->compressor_memory = fl_arena_alloc(arena, ISAL_DEF_LVL1_DEFAULT);
    indexer->states = fl_arena_alloc(arena, indexer->budget);
    indexer->state_sizes = fl_arena_alloc(arena, most_points * sizeof *indexer->state_sizes);
    bool has_memory = indexer->watch.window && indexer->compressor && indexer->compressor_memory &&
                      indexer->states && indexer->state_sizes;
    return has_memory ? indexer : NULL;
}

FlInflateWatch *fl_png_indexer_watch(FlPngIndexer *indexer)
{
    return indexer->watch.window ? &indexer->watch : NULL;
}

/* Returns the size of the compressed state, or 0 if it exceeds what is left of the budget. */
static size_t compress_state(FlPngIndexer *indexer)
{
    size_t spent = indexer->used + (indexer->count + 1) * RECORD_OVERHEAD;
    if (spent >= indexer->budget)
        return 0;
    struct isal_zstream *compressor = indexer->compressor;
    isal_deflate_stateless_init(compressor);
    compressor->level = 1;
    compressor->level_buf = indexer->compressor_memory;
    compressor->level_buf_size = ISAL_DEF_LVL1_DEFAULT;
    compressor->next_in = indexer->watch.window;
    compressor->avail_in = state_size(indexer->index->layout);
    compressor->next_out = indexer->states + indexer->used;
    compressor->avail_out = fl_min_u64(indexer->budget - spent, INT32_MAX);
    compressor->end_of_stream = 1;
    return isal_deflate_stateless(compressor) == COMP_OK ? compressor->total_out : 0;
}

void fl_png_indexer_note(FlPngIndexer *indexer, const FlPngRows *rows)
{
    FlInflateWatch *watch = &indexer->watch;
    if (!watch->is_found)
        return;
    FlInflatePoint point = watch->found;
    const uint8_t *row = fl_png_row(rows, first_row(indexer->index->layout, point) - 1);
    const uint8_t *left = row - rows->group.pixel_size;
    for (size_t i = 0; i < rows->group.size; i++)
        watch->window[FL_DEFLATE_WINDOW + i] = row[i] - left[i];

    size_t size = compress_state(indexer);
    if (size) {
        memcpy(indexer->list + 1 + indexer->count * sizeof point, &point, sizeof point);
        indexer->state_sizes[indexer->count++] = size;
        indexer->used += size;
    }
    /* The next point comes once the stream has gone far enough to pay for this one. */
    watch->is_found = false;
    watch->earliest.offset = size ? point.offset + MIN_SPACING : UINT64_MAX;
    watch->earliest.bit = point.bit + 8 * (size + RECORD_OVERHEAD) * 100 / BUDGET_PERCENT;
}

void fl_png_indexer_save(const FlPngIndexer *indexer)
{
    const FlPngIndex *index = indexer->index;
    const uint8_t *state = indexer->states;
    for (size_t i = 0; i < indexer->count; state += indexer->state_sizes[i++])
        fl_store_put(index->store, fl_png_state_key(index->key, point_in(indexer->list, i).bit),
                     state, indexer->state_sizes[i]);
    fl_store_put(index->store, index->key, indexer->list,
                 1 + indexer->count * sizeof(FlInflatePoint));
}
#endif
