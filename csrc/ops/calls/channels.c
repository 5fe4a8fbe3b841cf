/* Takes an image's channels apart, reorders them and puts them together. */
#include "ops/calls.h"
#include "ops/color.h"

static bool is_channel(double index, FlDraw *draw)
{
    if (index < 0 || index >= draw->canvas.channels)
        fl_draw_fail(draw, "the image has no channel %g", index);
    return draw->status == FL_OK;
}

static FlCanvas single_canvas(const FlStep *step)
{
    FlCanvas canvas = step->in;
    canvas.channels = 1;
    return canvas;
}

static FlStatus take_channel(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    (void)wanted, (void)arena;
    tile->image.plane[0] = tile->image.plane[(int)step->arg[0]];
    tile->image.channels = 1;
    return FL_OK;
}

static const FlPrimitive channel_step = {
    .name = "channel",
    .params = "index",
    .defers = FL_PENDING_MIRROR,
    .canvas = single_canvas,
    .run = take_channel,
};

static void call_channel(const FlCall *call, FlDraw *draw)
{
    if (is_channel(call->arg[0], draw) && draw->canvas.channels > 1)
        fl_draw_step(draw, &channel_step, call->arg);
}

FL_CALL(channel, .params = "index", .add = call_channel)

static void call_permute_channels(const FlCall *call, FlDraw *draw)
{
    int order[FL_MAX_CHANNELS];
    if (draw->canvas.channels != FL_MAX_CHANNELS)
        fl_draw_fail(draw, "the image has one channel");
    for (int c = 0; c < FL_MAX_CHANNELS; c++)
        order[c] = is_channel(call->arg[c], draw) ? (int)call->arg[c] : 0;
    fl_draw_permute_channels(draw, order);
}

FL_CALL(permute_channels, .params = "first second third", .add = call_permute_channels)

static FlCanvas merged_canvas(const FlStep *step)
{
    FlCanvas canvas = step->in;
    canvas.channels = FL_MAX_CHANNELS;
    return canvas;
}

/* The planes of an image share one stride, so they are copied. */
static FlStatus merge(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    FlTile first = *tile;
    if (!fl_tile_renew(tile, FL_MAX_CHANNELS, first.image.depth, arena))
        return FL_NO_MEMORY;
    for (int c = 0; c < FL_MAX_CHANNELS; c++) {
        FlTile part = c == 0 ? first : fl_step_result(step->others[c - 1], wanted);
        if (fl_tile_settle(&part, 0, arena) != FL_OK)
            return FL_NO_MEMORY;
        FlImage plane = tile->image;
        plane.plane[0] = plane.plane[c];
        fl_image_copy(&part.image, &plane);
    }
    return FL_OK;
}

static const FlPrimitive merge_step = {
    .name = "merge",
    .params = "",
    .canvas = merged_canvas,
    .run = merge,
};

static void call_merge(const FlCall *call, FlDraw *draw)
{
    if (draw->canvas.channels != 1 || !fl_same_canvas(draw->canvas, call->operands[0]->out) ||
        !fl_same_canvas(draw->canvas, call->operands[1]->out))
        fl_draw_fail(draw, "merging takes single channels of one size and type");
    FL_DRAW_STEP(draw, &merge_step, 0);
    fl_draw_join(draw, call->operands, call->operand_count);
}

FL_CALL(merge, .params = "", .operand_count = 2, .add = call_merge)
