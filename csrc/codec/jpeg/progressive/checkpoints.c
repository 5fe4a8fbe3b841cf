#include "codec/jpeg/progressive/checkpoints.h"

#include "base/numeric.h"

/* Raise the version with any change to the format, to the grid or to what is declined. It seeds the
 * key, so values of other versions, and those of the sequential decoder, are never seen. */
enum { FORMAT_VERSION = 1, FIRST_SEED = 1 << 16 };

enum {
    BUDGET_PER_MILLE = 75, /* It is a share of the bytes after the first scan's header. */
    /* This covers the FlJpegIndexKind, and what the store adds to a value. */
    RECORD_OVERHEAD = 48,
    MIN_COLUMN_STEP = 4, /* Closer checkpoints would save less than they cost to note. */
    MAX_RUN = 0x7fff,
    DC_BITS = 11,
};

FlHash fl_jpeg_progressive_key(const uint8_t *data, size_t size)
{
    return fl_hash(data, size, FIRST_SEED + FORMAT_VERSION);
}

static int bits_for(uint32_t number)
{
    return number ? 32 - __builtin_clz(number) : 0;
}

/* A run is cut off where the next row of the grid has surely begun. */
static int longest_run(const FlJpegGrid *grid, const FlJpegScan *scan)
{
    return fl_jpeg_is_ac_scan(scan) ? fl_min(scan->columns * grid->row_step, MAX_RUN) : 0;
}

/* Lays out the value for the grid's steps, and returns the size of its checkpoints. */
static size_t lay_out(FlJpegGrid *grid, const FlJpegHeader *header)
{
    grid->columns = fl_divide_up(header->mcu_columns, grid->column_step);
    size_t bits = 0;
    for (int i = 0; i < grid->script->count; i++) {
        const FlJpegScan *scan = &grid->script->scans[i];
        FlJpegScanLayout *layout = &grid->layout[i];
        *layout = (FlJpegScanLayout){8 + bits, bits_for(scan->stream.bits),
                                     bits_for(longest_run(grid, scan)), 0};
        if (scan->kind != FL_JPEG_DC_REFINEMENT)
            layout->checkpoint_bits =
                layout->position_bits +
                (fl_jpeg_is_ac_scan(scan) ? layout->run_bits : DC_BITS * scan->components);
        size_t stored = (size_t)fl_divide_up(scan->rows, grid->row_step) * grid->columns - 1;
        bits += stored * layout->checkpoint_bits;
    }
    return (bits + 7) / 8;
}

void fl_jpeg_grid_init(FlJpegGrid *grid, const FlJpegHeader *header, const FlJpegScript *script)
{
    size_t budget = (size_t)(header->end - header->scan) * BUDGET_PER_MILLE / 1000;
    budget = budget < RECORD_OVERHEAD ? 0 : budget - RECORD_OVERHEAD;
    grid->script = script;
    grid->row_step = 1;
    grid->column_step = MIN_COLUMN_STEP;
    size_t size;
    while ((size = lay_out(grid, header)) > budget) {
        if (grid->columns > 1)
            grid->column_step = fl_divide_up(header->mcu_columns, grid->columns * 7 / 8);
        else
            grid->row_step *= 2;
    }
    grid->size = 1 + size;
}

/* Returns the checkpoint's first bit, or 0 for a scan's first checkpoint, which is all zeros. */
static size_t locate(const FlJpegGrid *grid, int number, int x, int y)
{
    const FlJpegScanLayout *layout = &grid->layout[number];
    int column = x / (grid->column_step * grid->script->scans[number].across);
    size_t place = (size_t)(y / grid->row_step) * grid->columns + column;
    return place ? layout->start + (place - 1) * layout->checkpoint_bits : 0;
}

static void put_field(uint8_t *value, size_t *at, int bits, uint32_t field)
{
    uint64_t word;
    memcpy(&word, value + *at / 8, sizeof word);
    word |= (uint64_t)field << *at % 8;
    memcpy(value + *at / 8, &word, sizeof word);
    *at += bits;
}

static uint32_t take_field(const uint8_t *value, size_t *at, int bits)
{
    uint64_t word;
    memcpy(&word, value + *at / 8, sizeof word);
    word >>= *at % 8;
    *at += bits;
    return (uint32_t)(word & ((UINT64_C(1) << bits) - 1));
}

/* Only luma has several blocks in a unit, so a unit's last blocks are one of each component. */
static int component_of(const FlJpegScan *scan, int i)
{
    return scan->block[scan->unit_blocks - scan->components + i].component;
}

void fl_jpeg_set_checkpoint(const FlJpegGrid *grid, uint8_t *value, int number, int x, int y,
                            FlJpegCursor cursor)
{
    const FlJpegScan *scan = &grid->script->scans[number];
    const FlJpegScanLayout *layout = &grid->layout[number];
    size_t at = locate(grid, number, x, y);
    if (!at || scan->kind == FL_JPEG_DC_REFINEMENT)
        return;
    put_field(value, &at, layout->position_bits, cursor.position);
    put_field(value, &at, layout->run_bits, fl_min(cursor.ended_blocks, longest_run(grid, scan)));
    for (int i = 0; scan->kind == FL_JPEG_DC_FIRST && i < scan->components; i++)
        put_field(value, &at, DC_BITS, cursor.dc[component_of(scan, i)] - FL_JPEG_MIN_DC);
}

/* A DC refinement has one bit for each block, so it needs no checkpoints. */
static uint32_t refinement_position(const FlJpegScan *scan, int unit)
{
    return scan->stream.restarts[unit / scan->restart_interval] +
           (uint32_t)(unit % scan->restart_interval) * scan->unit_blocks;
}

FlJpegCursor fl_jpeg_get_checkpoint(const FlJpegGrid *grid, const uint8_t *value, int number, int x,
                                    int y)
{
    const FlJpegScan *scan = &grid->script->scans[number];
    const FlJpegScanLayout *layout = &grid->layout[number];
    FlJpegCursor cursor = {0};
    size_t at = locate(grid, number, x, y);
    if (scan->kind == FL_JPEG_DC_REFINEMENT) {
        cursor.position = refinement_position(scan, y * scan->columns + x);
    } else if (at) {
        cursor.position = take_field(value, &at, layout->position_bits);
        cursor.ended_blocks = (int)take_field(value, &at, layout->run_bits);
        for (int i = 0; scan->kind == FL_JPEG_DC_FIRST && i < scan->components; i++)
            cursor.dc[component_of(scan, i)] =
                (int16_t)((int)take_field(value, &at, DC_BITS) + FL_JPEG_MIN_DC);
    }
    if (cursor.position > scan->stream.bits)
        cursor.position = scan->stream.bits;
    return cursor;
}
