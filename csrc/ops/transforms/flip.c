/* Implements the flips, which move no pixel in memory, and the turns that are made of them. */
#include "base/transpose.h"
#include "ops/calls.h"
#include "ops/geometry.h"

static void reflect_boxes(FlBoxes *boxes, int axis, int size)
{
    for (int i = 0; i < boxes->count; i++) {
        float *corners = boxes->corners[i], near = corners[axis];
        corners[axis] = (float)size - corners[axis + 2];
        corners[axis + 2] = (float)size - near;
    }
}

static FlRect horizontal_source(const FlStep *step, FlRect wanted)
{
    wanted.x = step->in.width - wanted.x - wanted.width;
    return wanted;
}

static FlStatus flip_horizontally(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    (void)step, (void)wanted, (void)arena;
    tile->mirrored = !tile->mirrored;
    return FL_OK;
}

static void horizontal_boxes(const FlStep *step, FlBoxes *boxes)
{
    reflect_boxes(boxes, 0, step->in.width);
}

const FlPrimitive fl_horizontal_flip_step = {
    .name = "horizontal_flip",
    .params = "",
    .defers = FL_PENDING_ALL,
    .moves_pixels = true,
    .source = horizontal_source,
    .run = flip_horizontally,
    .move_boxes = horizontal_boxes,
};

static FlRect vertical_source(const FlStep *step, FlRect wanted)
{
    wanted.y = step->in.height - wanted.y - wanted.height;
    return wanted;
}

static FlStatus flip_vertically(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    (void)step, (void)wanted, (void)arena;
    fl_image_turn_over(&tile->image);
    return FL_OK;
}

static void vertical_boxes(const FlStep *step, FlBoxes *boxes)
{
    reflect_boxes(boxes, 1, step->in.height);
}

const FlPrimitive fl_vertical_flip_step = {
    .name = "vertical_flip",
    .params = "",
    .defers = FL_PENDING_ALL,
    .moves_pixels = true,
    .source = vertical_source,
    .run = flip_vertically,
    .move_boxes = vertical_boxes,
};

void fl_draw_horizontal_flip(FlDraw *draw)
{
    FL_DRAW_STEP(draw, &fl_horizontal_flip_step, 0);
}

void fl_draw_vertical_flip(FlDraw *draw)
{
    FL_DRAW_STEP(draw, &fl_vertical_flip_step, 0);
}

enum { PROBABILITY, VERTICAL };

static void draw_random_flip(const FlNode *node, FlDraw *draw)
{
    if (fl_torch_rand(&draw->random) >= (float)node->arg[PROBABILITY])
        return;
    if (node->arg[VERTICAL] != 0)
        fl_draw_vertical_flip(draw);
    else
        fl_draw_horizontal_flip(draw);
}

FL_OP(random_flip, .params = "p vertical", .is_random = true, .draw = draw_random_flip)

static FlCanvas transposed_canvas(const FlStep *step)
{
    return (FlCanvas){step->in.height, step->in.width, step->in.channels, step->in.dtype};
}

static FlRect transposed_source(const FlStep *step, FlRect wanted)
{
    (void)step;
    return (FlRect){wanted.y, wanted.x, wanted.height, wanted.width};
}

static FlStatus transpose(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    (void)step, (void)wanted;
    if (!fl_transpose(&tile->image, arena))
        return FL_NO_MEMORY;
    if (tile->mirrored)
        fl_image_turn_over(&tile->image);
    tile->mirrored = false;
    return FL_OK;
}

static const FlPrimitive transpose_step = {
    .name = "transpose",
    .params = "",
    .defers = FL_PENDING_ALL,
    .canvas = transposed_canvas,
    .source = transposed_source,
    .run = transpose,
};

/* Flips the columns and the rows as asked, and then swaps the axes. */
static void call_turn(const FlCall *call, FlDraw *draw)
{
    if (call->arg[0] != 0)
        fl_draw_horizontal_flip(draw);
    if (call->arg[1] != 0)
        fl_draw_vertical_flip(draw);
    if (call->arg[2] != 0)
        FL_DRAW_STEP(draw, &transpose_step, 0);
}

FL_CALL(turn, .params = "flip_x flip_y transposed", .add = call_turn)
