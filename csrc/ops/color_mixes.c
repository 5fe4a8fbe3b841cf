/* Implements the colour steps that mix a pixel's channels, or a pixel and its neighbours. */
#include "ops/color.h"

enum { AMOUNT };

static FlStatus saturation(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    (void)wanted;
    FlImage source = tile->image;
    if (!fl_tile_renew(tile, 3, source.depth, arena))
        return FL_NO_MEMORY;
    fl_saturate(&source, fl_blend_by(fl_color_math(step->reference), step->arg[AMOUNT]),
                &tile->image);
    return FL_OK;
}

void fl_draw_saturation(FlDraw *draw, double factor)
{
    static const FlPrimitive primitive = {
        .name = "saturation", .params = "factor", .defers = FL_PENDING_MIRROR, .run = saturation};
    if (draw->canvas.channels == 3)
        FL_DRAW_STEP(draw, &primitive, factor);
}

static FlStatus hue(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    (void)wanted;
    FlImage source = tile->image;
    if (!fl_tile_renew(tile, 3, source.depth, arena))
        return FL_NO_MEMORY;
    fl_shift_hue(&source, fl_hue_shift_by(fl_color_math(step->reference), step->arg[AMOUNT]),
                 &tile->image);
    return FL_OK;
}

void fl_draw_hue(FlDraw *draw, double shift)
{
    static const FlPrimitive primitive = {
        .name = "hue", .params = "shift", .defers = FL_PENDING_MIRROR, .run = hue};
    if (draw->canvas.channels == 3)
        FL_DRAW_STEP(draw, &primitive, shift);
}

static FlRect with_neighbours(const FlStep *step, FlRect wanted)
{
    return fl_with_margins(step, wanted, 1, 1);
}

/* The tile's outermost pixels are treated as the image's; those that are not are cut off. */
static FlStatus sharpness(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    FlImage source = tile->image;
    if (!fl_tile_renew(tile, source.channels, source.depth, arena))
        return FL_NO_MEMORY;
    FlColorMath math = fl_color_math(step->reference);
    if (math == FL_MATH_TENSOR_V2)
        math = FL_MATH_SHARPNESS_V2;
    fl_sharpen(&source, fl_blend_by(math, step->arg[AMOUNT]), &tile->image);
    *tile = fl_tile_part(tile, with_neighbours(step, wanted), wanted);
    return FL_OK;
}

void fl_draw_sharpness(FlDraw *draw, double factor)
{
    static const FlPrimitive primitive = {
        .name = "sharpness",
        .params = "factor",
        .defers = FL_PENDING_MIRROR,
        .source = with_neighbours,
        .run = sharpness,
    };
    if (draw->canvas.width > 2 && draw->canvas.height > 2)
        FL_DRAW_STEP(draw, &primitive, factor);
}

enum { CHANNELS };

static FlCanvas grayscale_canvas(const FlStep *step)
{
    FlCanvas canvas = step->in;
    canvas.channels = (int)step->arg[CHANNELS];
    return canvas;
}

static FlStatus grayscale(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    (void)wanted;
    FlImage source = tile->image, *result = &tile->image;
    if (source.channels == 3) {
        if (!fl_tile_renew(tile, 1, source.depth, arena))
            return FL_NO_MEMORY;
        fl_grey(&source, fl_color_math(step->reference), result);
    }
    result->channels = step->out.channels;
    for (int c = 1; c < result->channels; c++)
        result->plane[c] = result->plane[0];
    return FL_OK;
}

void fl_draw_grayscale(FlDraw *draw, int channels)
{
    static const FlPrimitive primitive = {
        .name = "grayscale",
        .params = "channels",
        .defers = FL_PENDING_MIRROR,
        .canvas = grayscale_canvas,
        .run = grayscale,
    };
    if (draw->canvas.channels == 3 || channels == 3)
        FL_DRAW_STEP(draw, &primitive, channels);
}

static FlStatus permute_channels(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    (void)wanted, (void)arena;
    FlImage source = tile->image;
    for (int c = 0; c < 3; c++)
        tile->image.plane[c] = source.plane[(int)step->arg[c]];
    return FL_OK;
}

void fl_draw_permute_channels(FlDraw *draw, const int order[FL_MAX_CHANNELS])
{
    static const FlPrimitive primitive = {
        .name = "permute_channels",
        .params = "first second third",
        .defers = FL_PENDING_MIRROR,
        .run = permute_channels,
    };
    if (draw->canvas.channels == 3)
        FL_DRAW_STEP(draw, &primitive, order[0], order[1], order[2]);
}
