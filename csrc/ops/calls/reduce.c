/* Implements Image.reduce. Each pixel is the mean of a block, which is smaller at the edges. */
#include "base/numeric.h"
#include "ops/calls.h"

enum { FACTOR_X, FACTOR_Y };
enum { MAX_BLOCK = 1 << 16 }; /* It counts pixels. */

static FlCanvas reduced_canvas(const FlStep *step)
{
    FlCanvas canvas = step->in;
    canvas.width = fl_divide_up(canvas.width, (int)step->arg[FACTOR_X]);
    canvas.height = fl_divide_up(canvas.height, (int)step->arg[FACTOR_Y]);
    return canvas;
}

static FlRect reduce_source(const FlStep *step, FlRect wanted)
{
    int x = (int)step->arg[FACTOR_X], y = (int)step->arg[FACTOR_Y];
    FlRect blocks = {wanted.x * x, wanted.y * y, wanted.width * x, wanted.height * y};
    return fl_rect_intersect(blocks, fl_whole(step->in));
}

static void sum_rows(const FlImage *source, int channel, int first, int count,
                     uint32_t *restrict sums)
{
    int width = source->width;
    memset(sums, 0, width * sizeof *sums);
    for (int y = first; y < first + count; y++) {
        const uint8_t *restrict row = fl_image_row(source, channel, y);
        for (int x = 0; x < width; x++)
            sums[x] += row[x];
    }
}

/* Pillow divides by multiplying with a reciprocal, which it takes in float32 and cuts off. */
static inline void average(const uint32_t *restrict sums, int columns, int rows, int count,
                           uint8_t *restrict means)
{
    uint32_t pixels = columns * rows, reciprocal = (uint32_t)(0x1p32f / (float)(256 * pixels));
    for (int i = 0; i < count; i++) {
        uint32_t sum = pixels / 2;
        for (int x = 0; x < columns; x++)
            sum += sums[i * columns + x];
        means[i] = sum * reciprocal >> 24;
    }
}

static FlStatus reduce(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    FlImage source = tile->image;
    int factor_x = (int)step->arg[FACTOR_X], factor_y = (int)step->arg[FACTOR_Y];
    int whole = source.width / factor_x, rest = source.width % factor_x;
    uint32_t *sums = fl_arena_alloc(arena, source.width * sizeof *sums);
    if (!sums ||
        !fl_image_alloc(&tile->image, arena, wanted.width, wanted.height, source.channels, 1))
        return FL_NO_MEMORY;
    for (int c = 0; c < source.channels; c++) {
        for (int y = 0; y < wanted.height; y++) {
            int rows = fl_min(factor_y, source.height - y * factor_y);
            uint8_t *means = fl_image_row(&tile->image, c, y);
            sum_rows(&source, c, y * factor_y, rows, sums);
            if (factor_x == 2) /* A constant lets the compiler vectorise the commonest case. */
                average(sums, 2, rows, whole, means);
            else
                average(sums, factor_x, rows, whole, means);
            if (rest > 0)
                average(sums + source.width - rest, rest, rows, 1, means + whole);
        }
    }
    return FL_OK;
}

static const FlPrimitive reduce_step = {
    .name = "reduce",
    .params = "factor_x factor_y",
    .canvas = reduced_canvas,
    .source = reduce_source,
    .run = reduce,
};

static void call_reduce(const FlCall *call, FlDraw *draw)
{
    double x = call->arg[FACTOR_X], y = call->arg[FACTOR_Y];
    if (x < 1 || y < 1 || x * y > MAX_BLOCK)
        fl_draw_fail(draw, "reducing takes blocks of 1 to %d pixels", MAX_BLOCK);
    if (x * y > 1)
        fl_draw_step(draw, &reduce_step, call->arg);
}

FL_CALL(reduce, .params = "factor_x factor_y", .takes = FL_TAKES_UINT8, .add = call_reduce)
