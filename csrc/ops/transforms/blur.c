/* Implements GaussianBlur and PILGaussianBlur. */
#include "ops/kernels/blur.h"

#include <math.h>

#include "ops/calls.h"

/* The tile is blurred as if it were the whole image, which spoils only its margins. */
static FlStatus blur_tile(const FlBlur *blur, const FlStep *step, FlRect wanted, FlArena *arena,
                          FlTile *tile)
{
    FlRect source = step->primitive->source(step, wanted);
    FlStatus status = fl_blur(blur, &tile->image, arena, &tile->image);
    *tile = fl_tile_part(tile, source, wanted);
    return status;
}

enum { KERNEL_WIDTH, KERNEL_HEIGHT, SIGMA };

static double bell(int distance, double sigma)
{
    return exp(-0.5 * (distance / sigma) * (distance / sigma));
}

/* Leaves out the taps that would change a result by less than a hundredth of a level, or by less
 * than float32 can show. */
static int reach_of(const FlStep *step, int axis)
{
    double sigmas = step->in.dtype == FL_UINT8 ? 4.8 : 6;
    int half = (int)step->arg[KERNEL_WIDTH + axis] / 2;
    return (int)fmin(half, sigmas * step->arg[SIGMA]);
}

static FlRect gaussian_source(const FlStep *step, FlRect wanted)
{
    return fl_with_margins(step, wanted, reach_of(step, 0), reach_of(step, 1));
}

static const float *gaussian_weights(int reach, double sigma, FlArena *arena)
{
    float *weights = fl_arena_alloc(arena, ((size_t)reach + 1) * sizeof *weights);
    double total = 1;
    for (int k = 1; k <= reach; k++)
        total += 2 * bell(k, sigma);
    for (int k = 0; weights && k <= reach; k++)
        weights[k] = (float)(bell(k, sigma) / total);
    return weights;
}

static FlStatus gaussian_blur(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    FlBlur blur = {.reach = {reach_of(step, 0), reach_of(step, 1)}};
    if (blur.reach[0] == 0 && blur.reach[1] == 0)
        return FL_OK;
    for (int axis = 0; axis < 2; axis++) {
        blur.weights[axis] = gaussian_weights(blur.reach[axis], step->arg[SIGMA], arena);
        if (!blur.weights[axis])
            return FL_NO_MEMORY;
    }
    return blur_tile(&blur, step, wanted, arena, tile);
}

static const FlPrimitive gaussian_blur_step = {
    .name = "gaussian_blur",
    .params = "kernel_width kernel_height sigma",
    .defers = FL_PENDING_MIRROR,
    .source = gaussian_source,
    .run = gaussian_blur,
};

static void draw_gaussian_blur(const FlNode *node, FlDraw *draw)
{
    int width = (int)node->arg[KERNEL_WIDTH], height = (int)node->arg[KERNEL_HEIGHT];
    float sigma = fl_torch_uniform(&draw->random, node->arg[SIGMA], node->arg[SIGMA + 1]);
    if (width / 2 >= draw->canvas.width || height / 2 >= draw->canvas.height)
        fl_draw_fail(draw, "a %dx%d blur kernel needs more padding than a %dx%d image can reflect",
                     width, height, draw->canvas.width, draw->canvas.height);
    FL_DRAW_STEP(draw, &gaussian_blur_step, width, height, sigma);
}

FL_OP(gaussian_blur, .params = "kernel_width kernel_height min_sigma max_sigma", .is_random = true,
      .draw = draw_gaussian_blur)

enum { RADIUS, RADIUS_Y, IS_BOX };

static FlBlur pillow_blur_of(const FlStep *step)
{
    float x = (float)step->arg[RADIUS], y = (float)step->arg[RADIUS_Y];
    return step->arg[IS_BOX] != 0 ? fl_pillow_box_blur(x, y) : fl_pillow_blur(x, y);
}

static FlRect pillow_source(const FlStep *step, FlRect wanted)
{
    FlBlur blur = pillow_blur_of(step);
    return fl_with_margins(step, wanted, blur.passes * blur.reach[0], blur.passes * blur.reach[1]);
}

static FlStatus pillow_blur(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    FlBlur blur = pillow_blur_of(step);
    return blur_tile(&blur, step, wanted, arena, tile);
}

static const FlPrimitive pillow_blur_step = {
    .name = "pillow_blur",
    .params = "radius radius_y is_box",
    .defers = FL_PENDING_MIRROR,
    .source = pillow_source,
    .run = pillow_blur,
};

static void draw_pillow_blur(const FlNode *node, FlDraw *draw)
{
    double radius = fl_python_uniform(&draw->random, node->arg[RADIUS], node->arg[RADIUS + 1]);
    FL_DRAW_STEP(draw, &pillow_blur_step, radius, radius);
}

FL_OP(pillow_blur, .params = "min_radius max_radius", .is_random = true, .draw = draw_pillow_blur)

static void call_pillow_blur(const FlCall *call, FlDraw *draw)
{
    /* Our cost grows with the radius, and Pillow's does not. */
    enum { MAX_RADIUS = 64 };
    const double *arg = call->arg;
    if (fmin(arg[RADIUS], arg[RADIUS_Y]) < 0 || fmax(arg[RADIUS], arg[RADIUS_Y]) > MAX_RADIUS)
        fl_draw_fail(draw, "a blur's radius must be from 0 to %d", MAX_RADIUS);
    fl_draw_step(draw, &pillow_blur_step, arg);
}

FL_CALL(pillow_blur, .params = "radius radius_y is_box", .takes = FL_TAKES_UINT8,
        .add = call_pillow_blur)
