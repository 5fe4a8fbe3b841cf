/* Implements RandomRotation, RandomAffine and RandomPerspective. */
#include <math.h>

#include "ops/warp.h"

enum { OWN = FL_WARP_STYLE_ARGS };
enum { HAS_CENTER = OWN, CENTER, DEGREES = CENTER + 2, EXPAND = DEGREES + 2 };
#define TURN_PARAMS FL_WARP_STYLE_PARAMS " has_center center_x center_y min_angle max_angle"

static const double *center_of(const FlNode *node)
{
    return node->arg[HAS_CENTER] != 0 ? &node->arg[CENTER] : NULL;
}

static double draw_between(FlDraw *draw, const double *bounds)
{
    return fl_torch_uniform(&draw->random, bounds[0], bounds[1]);
}

static void draw_random_rotation(const FlNode *node, FlDraw *draw)
{
    double angle = draw_between(draw, &node->arg[DEGREES]);
    fl_draw_rotate(draw, angle, node->arg[EXPAND] != 0, center_of(node), fl_warp_style(node->arg));
}

FL_OP(random_rotation, .params = TURN_PARAMS " expand", .is_random = true,
      .draw = draw_random_rotation)

/* Each is a flag, followed by two numbers that count only if it is set. */
enum { TRANSLATES = DEGREES + 2, SCALES = TRANSLATES + 3, SHEARS_X = SCALES + 3 };
enum { SHEARS_Y = SHEARS_X + 3 };

static double draw_if_asked(FlDraw *draw, const double *option, double otherwise)
{
    return option[0] != 0 ? draw_between(draw, &option[1]) : otherwise;
}

static double draw_shift(FlDraw *draw, double most)
{
    return rint(draw_between(draw, (const double[]){-most, most}));
}

static void draw_random_affine(const FlNode *node, FlDraw *draw)
{
    const double *arg = node->arg;
    FlAffine affine = {.angle = draw_between(draw, &arg[DEGREES]), .center = center_of(node)};
    if (arg[TRANSLATES] != 0) {
        affine.translate_x = draw_shift(draw, arg[TRANSLATES + 1] * draw->canvas.width);
        affine.translate_y = draw_shift(draw, arg[TRANSLATES + 2] * draw->canvas.height);
    }
    affine.scale = draw_if_asked(draw, &arg[SCALES], 1);
    affine.shear_x = draw_if_asked(draw, &arg[SHEARS_X], 0);
    affine.shear_y = draw_if_asked(draw, &arg[SHEARS_Y], 0);
    fl_draw_affine(draw, affine, fl_warp_style(node->arg));
}

FL_OP(random_affine,
      .params = TURN_PARAMS " translates translate_x translate_y scales min_scale max_scale"
                            " shears_x min_shear_x max_shear_x shears_y min_shear_y max_shear_y",
      .is_random = true, .draw = draw_random_affine)

enum { PROBABILITY = OWN, DISTORTION };

static void draw_random_perspective(const FlNode *node, FlDraw *draw)
{
    static const bool is_far[4][2] = {{false, false}, {true, false}, {true, true}, {false, true}};
    if (fl_torch_rand(&draw->random) >= (float)node->arg[PROBABILITY])
        return;
    const int size[2] = {draw->canvas.width, draw->canvas.height};
    double corners[4][2];
    for (int corner = 0; corner < 4; corner++) {
        for (int axis = 0; axis < 2; axis++) {
            int half = size[axis] / 2, choices = (int)(node->arg[DISTORTION] * half) + 1;
            int first = is_far[corner][axis] ? size[axis] - choices : 0;
            corners[corner][axis] = first + fl_torch_randint(&draw->random, choices);
        }
    }
    fl_draw_perspective(draw, (const double (*)[2])corners, fl_warp_style(node->arg));
}

FL_OP(random_perspective, .params = FL_WARP_STYLE_PARAMS " p distortion_scale", .is_random = true,
      .draw = draw_random_perspective)
