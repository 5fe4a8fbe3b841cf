#include "codec/jpeg/strips.h"

#include "base/numeric.h"

enum { STRIP_BLOCKS = 4096 };

static int last_mcu(const FlJpegHeader *header, FlRect mcus)
{
    return (mcus.y + mcus.height - 1) * header->mcu_columns + mcus.x + mcus.width - 1;
}

uint32_t fl_jpeg_bits_needed(const FlJpegHeader *header, const FlJpegIndex *index, FlRect mcus)
{
    int next = last_mcu(header, mcus) / index->interval + 1;
    return next < index->count ? fl_jpeg_index_get(index, next).position : UINT32_MAX;
}

FlStatus fl_jpeg_strips_init(FlJpegStrips *strips, const FlJpegHeader *header, FlJpegTables *tables,
                             const FlJpegStream *stream, const FlJpegIndex *index, FlRect mcus,
                             FlArena *arena)
{
    if (last_mcu(header, mcus) / header->restart_interval >= stream->restart_count)
        return FL_DECLINED;
    /* A row starts at the checkpoint or restart before it, and is cut at each later one. */
    int row_mcus = mcus.width + fl_min(index->interval, header->restart_interval) - 1;
    int row_pieces = mcus.width / index->interval + mcus.width / header->restart_interval + 3;
    /* Rows share the pieces that span them, so a further row adds no more than the image's width.
     */
    int further_mcus = fl_min(row_mcus, header->mcu_columns);
    int tallest = fl_max(STRIP_BLOCKS / (further_mcus * header->mcu_blocks), 1);
    int count = fl_divide_up(mcus.height, tallest), height = fl_divide_up(mcus.height, count);
    size_t blocks = 1 + ((size_t)(height - 1) * further_mcus + row_mcus + 1) * header->mcu_blocks;
    int16_t *memory = fl_arena_alloc(arena, blocks * 64 * sizeof *memory);
    FlJpegPiece *pieces = fl_arena_alloc(arena, (size_t)height * row_pieces * sizeof *pieces);
    uint32_t *row_starts = fl_arena_alloc(arena, height * sizeof *row_starts);
    if (!memory || !pieces || !row_starts)
        return FL_NO_MEMORY;
    *strips = (FlJpegStrips){.work = {header, tables, stream, pieces, 0, memory + 64},
                             .index = index,
                             .mcus = mcus,
                             .height = height,
                             .bottom = mcus.y,
                             .pieces = pieces,
                             .row_starts = row_starts};
    return FL_OK;
}

/* Adds pieces from `mcu`, a checkpoint or restart, up to `end`. Returns the block after them. */
static uint32_t add_pieces(FlJpegStrips *strips, int mcu, int end, uint32_t block)
{
    const FlJpegHeader *header = strips->work.header;
    const FlJpegStream *stream = strips->work.stream;
    const FlJpegIndex *index = strips->index;
    int checkpoint = mcu / index->interval, restart = mcu / header->restart_interval;
    float share = 1.0f / (float)index->interval;
    FlJpegCheckpoint before = fl_jpeg_index_get(index, checkpoint);
    while (mcu < end) {
        FlJpegCheckpoint after = {.position = stream->bits};
        if (checkpoint + 1 < index->count)
            after = fl_jpeg_index_get(index, checkpoint + 1);
        int next_checkpoint = (checkpoint + 1) * index->interval;
        int next_restart = (restart + 1) * header->restart_interval;
        int stop = fl_min(end, fl_min(next_checkpoint, next_restart));

        FlJpegPiece *piece = &strips->pieces[strips->work.piece_count++];
        piece->start = before;
        if (mcu == restart * header->restart_interval)
            piece->start = (FlJpegCheckpoint){.position = stream->restarts[restart]};
        if (piece->start.position > stream->bits)
            piece->start.position = stream->bits;
        piece->first_block = block;
        piece->end_block = block += (stop - mcu) * header->mcu_blocks;
        piece->bits = (uint32_t)((float)((after.position - before.position) & INT32_MAX) * share *
                                 (float)(stop - mcu));

        mcu = stop;
        restart += mcu == next_restart;
        if (mcu == next_checkpoint) {
            checkpoint++;
            before = after;
        }
    }
    return block;
}

/* Plans a strip, and returns its count of blocks. */
static uint32_t plan_strip(FlJpegStrips *strips)
{
    const FlJpegHeader *header = strips->work.header;
    strips->work.piece_count = 0;
    uint32_t block = 0;
    int end = 0;
    for (int row = strips->top; row < strips->bottom; row++) {
        int first = row * header->mcu_columns + strips->mcus.x;
        int start =
            first - fl_min(first % strips->index->interval, first % header->restart_interval);
        if (start < end) /* The row before ended in the same piece, which now grows. */
            block = strips->pieces[--strips->work.piece_count].first_block;
        strips->row_starts[row - strips->top] = block + (first - start) * header->mcu_blocks;
        end = first + strips->mcus.width;
        block = add_pieces(strips, start, end, block);
    }
    return block;
}

static bool decode_strip(FlJpegStrips *strips, FlArena *arena)
{
    strips->top = strips->bottom;
    strips->bottom = fl_min(strips->top + strips->height, strips->mcus.y + strips->mcus.height);
    strips->pieces_summed = 0;
    size_t blocks = plan_strip(strips) + strips->work.header->mcu_blocks;
    memset(strips->work.blocks, 0, blocks * 64 * sizeof(int16_t));
    size_t mark = fl_arena_mark(arena);
    bool done = fl_jpeg_run_lanes(&strips->work, arena);
    fl_arena_rewind(arena, mark);
    return done;
}

static FL_ALWAYS_INLINE int16_t *add_difference(int16_t *block, int16_t *dc)
{
    *block = *dc = (int16_t)(*dc + *block);
    return block + 64;
}

static void sum_dc(const FlJpegHeader *header, const FlJpegPiece *piece, int16_t *blocks)
{
    FlJpegCheckpoint state = piece->start;
    int16_t *block = blocks + (size_t)piece->first_block * 64;
    const int16_t *end = blocks + (size_t)piece->end_block * 64;
    int luma_blocks = header->luma_columns * header->luma_rows;
    while (block < end) {
        for (int i = 0; i < luma_blocks; i++)
            block = add_difference(block, &state.dc[0]);
        if (header->components == 3)
            block = add_difference(add_difference(block, &state.dc[1]), &state.dc[2]);
    }
}

const int16_t *fl_jpeg_strips_row(FlJpegStrips *strips, int mcu_row, FlArena *arena)
{
    if (mcu_row == strips->bottom && !decode_strip(strips, arena))
        return NULL;
    const FlJpegLaneWork *work = &strips->work;
    size_t start = strips->row_starts[mcu_row - strips->top];
    size_t end = start + strips->mcus.width * work->header->mcu_blocks;
    /* The DC values are summed this late because that also fetches the row for the transform. */
    while (strips->pieces_summed < work->piece_count &&
           work->pieces[strips->pieces_summed].first_block < end)
        sum_dc(work->header, &work->pieces[strips->pieces_summed++], work->blocks);
    return work->blocks + start * 64;
}
