/* Implements Image.transform with an affine or a projective map, to any size. */
#include <math.h>

#include "ops/calls.h"
#include "ops/kernels/warp.h"

#define TRANSFORM_PARAMS "width height filter projective fill0 fill1 fill2 a b c d e f g h"
enum { WIDTH, HEIGHT, FILTER, PROJECTIVE, FILL, MATRIX = FILL + FL_MAX_CHANNELS };

static FlWarp warp_of(const FlStep *step)
{
    FlWarp warp = {
        .dialect = FL_WARP_PILLOW,
        .filter = (FlFilter)step->arg[FILTER],
        .projective = step->arg[PROJECTIVE] != 0,
        .in_width = step->in.width,
        .in_height = step->in.height,
        .out_width = step->out.width,
        .out_height = step->out.height,
    };
    memcpy(warp.matrix, &step->arg[MATRIX], sizeof warp.matrix);
    for (int c = 0; c < FL_MAX_CHANNELS; c++)
        warp.fill_bits[c] = (uint32_t)step->arg[FILL + c];
    return warp;
}

static FlCanvas transform_canvas(const FlStep *step)
{
    return (FlCanvas){(int)step->arg[WIDTH], (int)step->arg[HEIGHT], step->in.channels, FL_UINT8};
}

static FlRect transform_source(const FlStep *step, FlRect wanted)
{
    FlWarp warp = warp_of(step);
    return fl_warp_source(&warp, wanted);
}

static FlStatus transform(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    FlWarp warp = warp_of(step);
    FlImage source = tile->image;
    return fl_warp(&warp, &source, wanted, arena, &tile->image);
}

static const FlPrimitive transform_step = {
    .name = "transform",
    .params = TRANSFORM_PARAMS,
    .canvas = transform_canvas,
    .source = transform_source,
    .run = transform,
};

static void call_transform(const FlCall *call, FlDraw *draw)
{
    const double *arg = call->arg, *m = &arg[MATRIX];
    /* At the horizon Pillow divides by zero, and what it makes of that depends on the processor. */
    if (1 + fmin(m[6] * arg[WIDTH], 0) + fmin(m[7] * arg[HEIGHT], 0) < 1e-3)
        fl_draw_fail(draw, "the map's horizon crosses the image");
    fl_draw_step(draw, &transform_step, arg);
}

FL_CALL(transform, .params = TRANSFORM_PARAMS, .takes = FL_TAKES_UINT8, .add = call_transform)
