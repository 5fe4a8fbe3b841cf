/* Implements Pad, in every mode. */
#include <string.h>

#include "base/numeric.h"
#include "ops/calls.h"
#include "ops/geometry.h"

enum { LEFT, TOP, RIGHT, BOTTOM, MODE, FILL };
enum { OUTSIDE = -1 };

/* Returns the input coordinate that shows at `position`, counted from the input's first pixel. */
static int origin_of(int position, int size, FlPadMode mode)
{
    if (position >= 0 && position < size)
        return position;
    if (mode == FL_PAD_CONSTANT)
        return OUTSIDE;
    if (mode == FL_PAD_EDGE || size == 1)
        return fl_clamp(position, 0, size - 1);
    int repeats_edge = mode == FL_PAD_SYMMETRIC;
    int period = 2 * (size - 1 + repeats_edge);
    int phase = (position % period + period) % period;
    return phase < size ? phase : period - phase - repeats_edge;
}

static void span_of_origins(int *start, int *count, int size, FlPadMode mode)
{
    int low = size, high = -1;
    for (int i = 0; i < *count; i++) {
        int origin = origin_of(*start + i, size, mode);
        if (origin != OUTSIDE) {
            low = fl_min(low, origin);
            high = fl_max(high, origin);
        }
    }
    *start = low;
    *count = high + 1 - low;
}

static FlCanvas pad_canvas(const FlStep *step)
{
    FlCanvas canvas = step->in;
    canvas.width = fl_side(canvas.width + step->arg[LEFT] + step->arg[RIGHT]);
    canvas.height = fl_side(canvas.height + step->arg[TOP] + step->arg[BOTTOM]);
    return canvas;
}

static FlRect in_input_coordinates(const FlStep *step, FlRect rect)
{
    rect.x -= (int)step->arg[LEFT];
    rect.y -= (int)step->arg[TOP];
    return rect;
}

static FlRect pad_source(const FlStep *step, FlRect wanted)
{
    FlRect source = in_input_coordinates(step, wanted);
    FlPadMode mode = (FlPadMode)step->arg[MODE];
    if (mode == FL_PAD_CONSTANT)
        return fl_rect_intersect(source, fl_whole(step->in));
    span_of_origins(&source.x, &source.width, step->in.width, mode);
    span_of_origins(&source.y, &source.height, step->in.height, mode);
    return source;
}

static void fill_plane(const FlImage *image, int channel, uint32_t bits)
{
    if (image->depth == 1) {
        memset(image->plane[channel], (uint8_t)bits, image->height * image->stride);
        return;
    }
    uint32_t *values = (uint32_t *)image->plane[channel];
    for (size_t i = 0; i < image->height * image->stride / sizeof bits; i++)
        values[i] = bits;
}

/* Columns `first` to `end` of a row that starts at input column `left` lie in the margin. */
static void copy_margin(const FlStep *step, uint8_t *row, const uint8_t *source_row, int source_x,
                        int left, int first, int end, int depth)
{
    for (int x = first; x < end; x++) {
        int from = origin_of(left + x, step->in.width, (FlPadMode)step->arg[MODE]) - source_x;
        if (depth == 1)
            row[x] = source_row[from];
        else
            memcpy(row + (size_t)x * 4, source_row + (size_t)from * 4, 4);
    }
}

static FlStatus pad(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    FlRect area = in_input_coordinates(step, wanted), source = pad_source(step, wanted);
    if (memcmp(&area, &source, sizeof area) == 0)
        return FL_OK;
    FlPadMode mode = (FlPadMode)step->arg[MODE];
    if (step->on_mask && fl_widen_mask_for(step->arg[FILL + FL_MASK_FILL], tile, arena) != FL_OK)
        return FL_NO_MEMORY;
    FlImage input = tile->image, *result = &tile->image;
    int depth = input.depth;
    if (!fl_image_alloc(result, arena, area.width, area.height, input.channels, depth))
        return FL_NO_MEMORY;

    int first = fl_clamp(-area.x, 0, area.width);
    int end = fl_clamp(step->in.width - area.x, 0, area.width);
    for (int c = 0; c < input.channels; c++) {
        if (mode == FL_PAD_CONSTANT)
            fill_plane(result, c, fl_fill_bits(step, &step->arg[FILL], c));
        for (int y = 0; y < area.height && !fl_rect_is_empty(source); y++) {
            int origin = origin_of(area.y + y, step->in.height, mode);
            if (origin == OUTSIDE)
                continue;
            const uint8_t *from = fl_image_row(&input, c, origin - source.y);
            uint8_t *to = fl_image_row(result, c, y);
            if (end > first)
                memcpy(to + (size_t)first * depth,
                       from + (size_t)(area.x + first - source.x) * depth,
                       (size_t)(end - first) * depth);
            if (mode != FL_PAD_CONSTANT) {
                copy_margin(step, to, from, source.x, area.x, 0, first, depth);
                copy_margin(step, to, from, source.x, area.x, end, area.width, depth);
            }
        }
    }
    return FL_OK;
}

static void pad_boxes(const FlStep *step, FlBoxes *boxes)
{
    fl_boxes_shift(boxes, (float)step->arg[LEFT], (float)step->arg[TOP]);
    fl_boxes_clamp(boxes, step->out);
}

static const FlPrimitive pad_step = {
    .name = "pad",
    .params = "left top right bottom " FL_PAD_STYLE_PARAMS,
    .moves_pixels = true,
    .canvas = pad_canvas,
    .source = pad_source,
    .run = pad,
    .move_boxes = pad_boxes,
};

void fl_draw_pad(FlDraw *draw, FlMargins m, const double *style)
{
    if (m.left == 0 && m.top == 0 && m.right == 0 && m.bottom == 0)
        return;
    /* NumPy, which pads PIL images, reflects again and again; torch reflects once. */
    FlPadMode mode = (FlPadMode)style[0];
    int unusable = mode == FL_PAD_REFLECT;
    if (draw->reference.on_tensor && (mode == FL_PAD_REFLECT || mode == FL_PAD_SYMMETRIC) &&
        (fl_max(m.left, m.right) > draw->canvas.width - unusable ||
         fl_max(m.top, m.bottom) > draw->canvas.height - unusable))
        fl_draw_fail(draw, "the padding is more than a %dx%d tensor can reflect",
                     draw->canvas.width, draw->canvas.height);
    FL_DRAW_STEP(draw, &pad_step, m.left, m.top, m.right, m.bottom, style[0], style[1], style[2],
                 style[3], style[4]);
}

static void draw_pad(const FlNode *node, FlDraw *draw)
{
    const double *arg = node->arg;
    FlMargins margins = {(int)arg[LEFT], (int)arg[TOP], (int)arg[RIGHT], (int)arg[BOTTOM]};
    fl_draw_pad(draw, margins, &arg[MODE]);
}

FL_OP(pad, .params = "left top right bottom " FL_PAD_STYLE_PARAMS, .draw = draw_pad)

static void call_pad(const FlCall *call, FlDraw *draw)
{
    const double *arg = call->arg;
    FlMargins m = {(int)arg[LEFT], (int)arg[TOP], (int)arg[RIGHT], (int)arg[BOTTOM]};
    if (fl_min(fl_min(m.left, m.top), fl_min(m.right, m.bottom)) < 0)
        fl_draw_fail(draw, "a margin is negative");
    fl_draw_pad(draw, m, &arg[MODE]);
}

FL_CALL(pad, .params = "left top right bottom mode fill0 fill1 fill2", .add = call_pad)
