#include "ops/chains.h"

#include <assert.h>

#include "ops/kernels/superpose.h"

/* Gives the images of all inputs, and points the tile at fresh pixels. */
static FlStatus gather(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile,
                       FlImage *images)
{
    assert(step->other_count < FL_MAX_SUMMANDS);
    images[0] = tile->image;
    for (int i = 0; i < step->other_count; i++) {
        FlTile other = fl_step_result(step->others[i], wanted);
        if (fl_tile_settle(&other, 0, arena) != FL_OK)
            return FL_NO_MEMORY;
        images[i + 1] = other.image;
    }
    return fl_tile_renew(tile, images[0].channels, 1, arena) ? FL_OK : FL_NO_MEMORY;
}

static FlStatus weighted_sum(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    FlImage images[FL_MAX_SUMMANDS];
    float weights[FL_MAX_SUMMANDS];
    for (int i = 0; i < FL_MAX_SUMMANDS; i++)
        weights[i] = (float)step->arg[i];
    FlStatus status = gather(step, wanted, arena, tile, images);
    if (status == FL_OK)
        fl_weighted_sum(images, weights, 1 + step->other_count, &tile->image);
    return status;
}

static const FlPrimitive weighted_sum_step = {
    .name = "weighted_sum",
    .params = "w0 w1 w2 w3 w4 w5 w6 w7 w8 w9 w10 w11 w12 w13 w14 w15",
    .run = weighted_sum,
};

static FlStatus cross_fade(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    FlImage images[FL_MAX_SUMMANDS];
    FlStatus status = gather(step, wanted, arena, tile, images);
    if (status == FL_OK)
        fl_cross_fade(images, (float)step->arg[0], &tile->image);
    return status;
}

static const FlPrimitive cross_fade_step = {
    .name = "cross_fade",
    .params = "weight",
    .run = cross_fade,
};

static void join(FlDraw *draw, const FlPrimitive *primitive, const double args[FL_STEP_ARGS],
                 FlStep *const *inputs, int count)
{
    fl_chain_from(draw, inputs[0]);
    fl_draw_step(draw, primitive, args);
    fl_draw_join(draw, inputs + 1, count - 1);
}

void fl_draw_weighted_sum(FlDraw *draw, FlStep *const *summands, const double *weights, int count)
{
    double args[FL_STEP_ARGS] = {0};
    for (int i = 0; i < count; i++)
        args[i] = (float)weights[i];
    join(draw, &weighted_sum_step, args, summands, count);
}

void fl_draw_cross_fade(FlDraw *draw, FlStep *from, FlStep *to, double weight)
{
    join(draw, &cross_fade_step, (double[FL_STEP_ARGS]){(float)weight}, (FlStep *[]){from, to}, 2);
}
