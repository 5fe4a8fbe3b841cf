#include <string.h>

#include "base/numeric.h"
#include "codec/jpeg/block.h"
#include "codec/jpeg/progressive/read.h"
#include "codec/jpeg/progressive/spans.h"
#include "kernels/harness.h"
#include "support/jpeg_reference.h"

/* A grey progressive file of one row of blocks, so that each scan is one span. */
typedef struct Row {
    FlJpegProgressive jpeg;
    FlJpegScript script;
    int count;
    uint64_t *masks;
    int16_t *blocks;
} Row;

static Row make_row(Trial *trial, JpegRecipe recipe, int count, FlArena *arena)
{
    recipe.width = 8 * count;
    recipe.height = 8;
    recipe.components = 1;
    recipe.restart_interval = recipe.restart_rows = 0;
    Row row = {.count = count,
               .masks = trial_buffer(trial, count * sizeof(uint64_t), 8),
               .blocks = trial_buffer(trial, (size_t)count * 64 * sizeof(int16_t), 64)};
    CHECK(fl_jpeg_probe_progressive(&row.jpeg, make_jpeg(&recipe, &trial->random, arena)));
    CHECK_EQUAL(fl_jpeg_read_script(&row.script, &row.jpeg.header, row.jpeg.defined, arena), FL_OK);
    return row;
}

/* Each scan starts at `position`, which makes nonsense of it unless that is 0. Returns the sum of
 * the positions at which regular scans end. */
static uint32_t decode_row(const Row *row, bool keeps, uint32_t position)
{
    memset(row->masks, 0, row->count * sizeof *row->masks);
    memset(row->blocks, 0, (size_t)row->count * 64 * sizeof *row->blocks);
    uint32_t sum = 0;
    for (int i = 0; i < row->script.count; i++) {
        const FlJpegScan *scan = &row->script.scans[i];
        FlJpegSpan span = {scan, row->count, row->masks, keeps ? row->blocks : NULL, {64, 64}};
        FlJpegCursor cursor = {.position = position % (scan->stream.bits + 1)};
        bool is_regular = fl_jpeg_span_kernels()->decode[scan->kind](&span, &cursor);
        CHECK(is_regular || position);
        if (is_regular)
            sum += cursor.position;
    }
    return sum;
}

KERNEL_CHECK(jpeg_spans, 400)
{
    int count = random_size(&trial->random, 20);
    trial_describe(trial, "%d blocks", count);
    Row row = make_row(trial, random_progressive_recipe(&trial->random, 8), count, trial->arena);
    uint32_t position = trial->round % 3 ? 0 : random_int(&trial->random, 1, 1000);
    uint32_t sum = decode_row(&row, trial->round % 4, position);
    trial_output(trial, &sum, sizeof sum);
    trial_output(trial, row.masks, count * sizeof *row.masks);
    trial_output(trial, row.blocks, (size_t)count * 64 * sizeof *row.blocks);
}

KERNEL_CHECK(jpeg_regular_values, 1000)
{
    FlJpegHeader header = {.luma_columns = 1, .luma_rows = 1, .mcu_blocks = 1};
    FlJpegLimits limits;
    int16_t *block = trial_buffer(trial, 64 * sizeof *block, 64);
    int step = random_size(&trial->random, FL_JPEG_MAX_COEFFICIENT + 1);
    int limit = random_size(&trial->random, (1 << FL_JPEG_MAX_SCAN_BITS) / step - 1);
    int rarity = random_size(&trial->random, 64);
    for (int slot = 0; slot < 64; slot++) {
        limits.quantiser[0][slot] = (int16_t)random_size(&trial->random, step);
        block[slot] = (int16_t)(random_int(&trial->random, -limit, limit) *
                                random_one_in(&trial->random, rarity));
    }
    bool is_regular = fl_jpeg_span_kernels()->are_regular(&header, &limits, block, 1);
    trial_output(trial, &is_regular, sizeof is_regular);
}

KERNEL_TIMING(jpeg_spans)
{
    JpegRecipe recipe = {.luma_columns = 1,
                         .luma_rows = 1,
                         .quality = 90,
                         .content = JPEG_TEXTURED,
                         .script = JPEG_LIBJPEG_SCRIPT};
    FlArena arena = {0};
    Row row = make_row(trial, recipe, 1000, &arena);
    TIME(trial, "pass 1000 blocks") {
        decode_row(&row, false, 0);
    }
    TIME(trial, "keep 1000 blocks") {
        decode_row(&row, true, 0);
    }
    fl_arena_free(&arena);
}
