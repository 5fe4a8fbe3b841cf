#include "codec/jpeg/progressive/sweep.h"

#include "base/numeric.h"
#include "codec/jpeg/block.h"

enum { STRIP_BLOCKS = 1024 };

static FlRect passed_mcus(const FlJpegSweep *sweep)
{
    FlRect kept = sweep->kept;
    if (!sweep->index)
        return (FlRect){0, 0, sweep->header->mcu_columns, sweep->header->mcu_rows};
    const FlJpegGrid *grid = sweep->grid;
    int left = kept.x - kept.x % grid->column_step, top = kept.y - kept.y % grid->row_step;
    int right = grid->row_step > 1 ? sweep->header->mcu_columns : kept.x + kept.width;
    return (FlRect){left, top, right - left, kept.y + kept.height - top};
}

bool fl_jpeg_sweep_init(FlJpegSweep *sweep, const FlJpegRenderer *renderer, FlArena *arena)
{
    const FlJpegHeader *header = sweep->header;
    sweep->kernels = fl_jpeg_span_kernels();
    sweep->kept = renderer->mcus;
    sweep->passed = passed_mcus(sweep);
    sweep->top = sweep->bottom = sweep->passed.y;
    memset(sweep->cursors, 0, sizeof sweep->cursors);
    for (int c = 0; c < header->components; c++) {
        sweep->needs_ac[c] =
            !sweep->index || (c < renderer->image.channels && renderer->plane[c].block_side > 1);
        for (int k = 0; k < 64; k++)
            sweep->limits.quantiser[c][fl_jpeg_slots[k]] =
                (int16_t)fl_min(header->component[c].quantiser[k], FL_JPEG_MAX_COEFFICIENT + 1);
    }
    size_t row_masks = (size_t)sweep->passed.width * header->mcu_blocks;
    sweep->height = fl_max(STRIP_BLOCKS / (int)row_masks, 1);
    size_t blocks = ((size_t)sweep->height * sweep->kept.width + 1) * header->mcu_blocks;
    sweep->masks = fl_arena_alloc(arena, sweep->height * row_masks * sizeof *sweep->masks);
    sweep->blocks = fl_arena_alloc(arena, blocks * 64 * sizeof *sweep->blocks);
    return sweep->masks && sweep->blocks;
}

static bool strip_is_kept(const FlJpegSweep *sweep)
{
    return sweep->top >= sweep->kept.y && sweep->top < sweep->kept.y + sweep->kept.height;
}

/* Makes the span that starts at a unit and ends at `end`, or else at a side of the rectangle. */
static FlJpegSpan make_span(const FlJpegSweep *sweep, const FlJpegScan *scan, int x, int y, int end)
{
    int across = scan->across, row = y - sweep->top * scan->down, width = sweep->passed.width;
    ptrdiff_t masks_before = scan->block[0].place * (sweep->bottom - sweep->top) * width;
    FlJpegSpan span = {.scan = scan,
                       .units = end - x,
                       .masks = sweep->masks + masks_before + (ptrdiff_t)row * width * across +
                                (x - sweep->passed.x * across)};
    int column = x - sweep->kept.x * across, columns = sweep->kept.width * across;
    if (!strip_is_kept(sweep) || column >= columns)
        return span;
    span.units = fl_min(span.units, column < 0 ? -column : columns - column);
    if (column < 0)
        return span;
    ptrdiff_t mcu_blocks = sweep->header->mcu_blocks;
    ptrdiff_t mcu = row / scan->down * sweep->kept.width + column / across;
    int within = column % across;
    span.blocks = sweep->blocks + (mcu * mcu_blocks + row % scan->down * across + within) * 64;
    span.steps[within] = across == 2 ? 64 : mcu_blocks * 64;
    span.steps[!within] = (mcu_blocks - (across - 1)) * 64;
    return span;
}

/* Moves the cursor to the start of restart interval `next`. Returns false unless the one before
 * has ended in its last byte. */
static bool restart(const FlJpegStream *stream, int next, FlJpegCursor *cursor)
{
    uint32_t end = next < stream->restart_count ? stream->restarts[next] : stream->bits;
    bool is_whole = end - cursor->position < 8 && cursor->ended_blocks == 0;
    *cursor = (FlJpegCursor){.position = end};
    return is_whole;
}

/* Decodes what is passed of a row of a scan's units. */
static bool decode_row(FlJpegSweep *sweep, int number, int y)
{
    const FlJpegGrid *grid = sweep->grid;
    const FlJpegScan *scan = &grid->script->scans[number];
    FlJpegCursor *cursor = &sweep->cursors[number];
    int x = sweep->passed.x * scan->across, row_start = y * scan->columns;
    int end = fl_min(x + sweep->passed.width * scan->across, scan->columns);
    bool is_on_grid = y % grid->row_step == 0;
    if (is_on_grid && sweep->index)
        *cursor = fl_jpeg_get_checkpoint(grid, sweep->index, number, x, y);
    int next_checkpoint = is_on_grid && sweep->new_index ? 0 : end;
    int interval = (row_start + x) / scan->restart_interval;
    while (x < end) {
        if (x == next_checkpoint) {
            fl_jpeg_set_checkpoint(grid, sweep->new_index, number, x, y, *cursor);
            next_checkpoint += grid->column_step * scan->across;
        }
        int next_restart =
            fl_min((interval + 1) * scan->restart_interval, scan->columns * scan->rows) - row_start;
        FlJpegSpan span =
            make_span(sweep, scan, x, y, fl_min(end, fl_min(next_checkpoint, next_restart)));
        x += span.units;
        if (!sweep->kernels->decode[scan->kind](&span, cursor) ||
            (x == next_restart && !restart(&scan->stream, ++interval, cursor)))
            return false;
    }
    return true;
}

/* Decodes the next strip, which ends at MCU row `limit` at the latest. */
static bool decode_strip(FlJpegSweep *sweep, int limit)
{
    const FlJpegScript *script = sweep->grid->script;
    sweep->top = sweep->bottom;
    sweep->bottom = fl_min(sweep->top + sweep->height, limit);
    size_t rows = sweep->bottom - sweep->top, mcu_blocks = sweep->header->mcu_blocks;
    memset(sweep->masks, 0, rows * sweep->passed.width * mcu_blocks * sizeof *sweep->masks);
    if (strip_is_kept(sweep))
        memset(sweep->blocks, 0,
               (rows * sweep->kept.width + 1) * mcu_blocks * 64 * sizeof(int16_t));
    for (int number = 0; number < script->count; number++) {
        const FlJpegScan *scan = &script->scans[number];
        if (fl_jpeg_is_ac_scan(scan) && !sweep->needs_ac[scan->block[0].component])
            continue;
        int end = fl_min(sweep->bottom * scan->down, scan->rows);
        for (int y = sweep->top * scan->down; y < end; y++) {
            if (!decode_row(sweep, number, y))
                return false;
        }
    }
    return true;
}

static bool pass_rows(FlJpegSweep *sweep, int limit)
{
    while (sweep->bottom < limit) {
        if (!decode_strip(sweep, limit))
            return false;
    }
    return true;
}

const int16_t *fl_jpeg_sweep_row(FlJpegSweep *sweep, int mcu_row)
{
    FlRect kept = sweep->kept;
    if (!pass_rows(sweep, kept.y) ||
        (mcu_row == sweep->bottom && !decode_strip(sweep, kept.y + kept.height)))
        return NULL;
    size_t mcus = (size_t)(mcu_row - sweep->top) * kept.width;
    const int16_t *blocks = sweep->blocks + mcus * sweep->header->mcu_blocks * 64;
    bool regular = sweep->kernels->are_regular(sweep->header, &sweep->limits, blocks, kept.width);
    return regular ? blocks : NULL;
}

bool fl_jpeg_sweep_finish(FlJpegSweep *sweep)
{
    return pass_rows(sweep, sweep->passed.y + sweep->passed.height);
}
