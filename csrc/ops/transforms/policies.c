/* Implements torchvision's RandAugment, TrivialAugmentWide, AutoAugment and AugMix.
 *
 * A node's list starts with its augmentation space: for each choice, a row as below. */
#include <math.h>

#include "ops/chains.h"
#include "ops/color.h"
#include "ops/variates.h"
#include "ops/warp.h"

/* The order is shared with fastloader/transforms/_policies/_spaces.py. */
typedef enum Operation {
    SHEAR_X,
    SHEAR_Y,
    TRANSLATE_X,
    TRANSLATE_Y,
    ROTATE,
    BRIGHTNESS,
    COLOR,
    CONTRAST,
    SHARPNESS, /* This is the last operation with a sign. */
    POSTERIZE,
    SOLARIZE, /* This is the last operation with a magnitude. */
    AUTO_CONTRAST,
    EQUALIZE,
    INVERT,
    IDENTITY,
} Operation;

/* Where SHARE is not zero, magnitudes go up to that share of the image's side instead. */
enum { OPERATION, SHARE, MAGNITUDES };

#define SPACE_PARAMS "choices bins " FL_WARP_STYLE_PARAMS
enum { CHOICES, BINS, STYLE, OWN_ARGS = STYLE + FL_WARP_STYLE_ARGS };

static const double *row_of(const FlNode *node, int choice)
{
    return node->list + choice * (MAGNITUDES + (int)node->arg[BINS]);
}

static const double *choose_row(const FlNode *node, FlDraw *draw)
{
    return row_of(node, fl_torch_randint(&draw->random, (int)node->arg[CHOICES]));
}

/* Returns torch.linspace(0, end, count)[index], which counts from the nearer end. */
static float point_on_line(float end, int count, int index)
{
    float step = end / (float)(count - 1);
    return index < count / 2 ? step * (float)index : fmaf(step, (float)(index + 1 - count), end);
}

static double magnitude_of(const FlNode *node, const double *row, int bin, FlCanvas canvas)
{
    if (row[SHARE] == 0)
        return row[MAGNITUDES + bin];
    int side = row[OPERATION] == TRANSLATE_X ? canvas.width : canvas.height;
    return point_on_line((float)(row[SHARE] * side), (int)node->arg[BINS], bin);
}

static void warp(const FlNode *node, FlDraw *draw, Operation operation, double magnitude)
{
    static const double corner[] = {0, 0};
    FlWarpStyle style = fl_warp_style(&node->arg[STYLE]);
    FlAffine affine = {.scale = 1};
    if (operation == SHEAR_X || operation == SHEAR_Y) {
        *(operation == SHEAR_X ? &affine.shear_x : &affine.shear_y) =
            atan(magnitude) * (180 / M_PI);
        affine.center = corner;
    } else {
        *(operation == TRANSLATE_X ? &affine.translate_x : &affine.translate_y) = trunc(magnitude);
    }
    if (operation == ROTATE)
        fl_draw_rotate(draw, magnitude, false, NULL, style);
    else
        fl_draw_affine(draw, affine, style);
}

static void apply(const FlNode *node, FlDraw *draw, const double *row, int bin, bool negates)
{
    Operation operation = (Operation)row[OPERATION];
    double magnitude = magnitude_of(node, row, bin, draw->canvas);
    if (negates && operation <= SHARPNESS)
        magnitude = -magnitude;
    switch (operation) {
    case SHEAR_X:
    case SHEAR_Y:
    case TRANSLATE_X:
    case TRANSLATE_Y:
    case ROTATE:
        warp(node, draw, operation, magnitude);
        break;
    case BRIGHTNESS:
        fl_draw_brightness(draw, 1 + magnitude);
        break;
    case COLOR:
        fl_draw_saturation(draw, 1 + magnitude);
        break;
    case CONTRAST:
        fl_draw_contrast(draw, 1 + magnitude);
        break;
    case SHARPNESS:
        fl_draw_sharpness(draw, 1 + magnitude);
        break;
    case POSTERIZE:
        fl_draw_posterize(draw, (int)magnitude);
        break;
    case SOLARIZE:
        fl_draw_solarize(draw, magnitude);
        break;
    case AUTO_CONTRAST:
        fl_draw_autocontrast(draw);
        break;
    case EQUALIZE:
        fl_draw_equalize(draw);
        break;
    case INVERT:
        fl_draw_invert(draw);
        break;
    case IDENTITY:
        break;
    }
}

static void apply_either_way(const FlNode *node, FlDraw *draw, const double *row, int bin)
{
    bool negates = false;
    if (row[OPERATION] <= SHARPNESS)
        negates = node->reference.version == 1 ? fl_torch_randint(&draw->random, 2) == 1
                                               : fl_torch_rand(&draw->random) <= 0.5f;
    apply(node, draw, row, bin, negates);
}

/* Applies a random operation, at a random one of the first `bins` magnitudes. */
static void apply_any(const FlNode *node, FlDraw *draw, int bins)
{
    const double *row = choose_row(node, draw);
    int bin = row[OPERATION] <= SOLARIZE ? fl_torch_randint(&draw->random, bins) : 0;
    apply_either_way(node, draw, row, bin);
}

static void draw_trivial_augment(const FlNode *node, FlDraw *draw)
{
    apply_any(node, draw, (int)node->arg[BINS]);
}

FL_OP(trivial_augment, .params = SPACE_PARAMS, .is_random = true, .draw = draw_trivial_augment)

enum { COUNT = OWN_ARGS, BIN };

static void draw_rand_augment(const FlNode *node, FlDraw *draw)
{
    for (int i = 0; i < node->arg[COUNT]; i++)
        apply_either_way(node, draw, choose_row(node, draw), (int)node->arg[BIN]);
}

FL_OP(rand_augment, .params = SPACE_PARAMS " count bin", .is_random = true,
      .draw = draw_rand_augment)

/* AutoAugment's list goes on with COUNT pairs of stages. */
enum { STAGE_CHOICE, STAGE_PROBABILITY, STAGE_BIN, STAGE_SIZE, STAGES = 2 };

static void draw_auto_augment(const FlNode *node, FlDraw *draw)
{
    FlRandom *random = &draw->random;
    int pair = fl_torch_randint(random, (int)node->arg[COUNT]);
    const double *stage = row_of(node, (int)node->arg[CHOICES]) + pair * STAGES * STAGE_SIZE;
    bool draws_ahead = node->reference.version == 1, negates[STAGES] = {0};
    float chance[STAGES] = {0};
    for (int i = 0; draws_ahead && i < STAGES; i++)
        chance[i] = fl_torch_rand(random);
    for (int i = 0; draws_ahead && i < STAGES; i++)
        negates[i] = fl_torch_randint(random, 2) == 0;
    for (int i = 0; i < STAGES; i++, stage += STAGE_SIZE) {
        const double *row = row_of(node, (int)stage[STAGE_CHOICE]);
        if ((draws_ahead ? chance[i] : fl_torch_rand(random)) > (float)stage[STAGE_PROBABILITY])
            continue;
        if (draws_ahead)
            apply(node, draw, row, (int)stage[STAGE_BIN], negates[i]);
        else
            apply_either_way(node, draw, row, (int)stage[STAGE_BIN]);
    }
}

FL_OP(auto_augment, .params = SPACE_PARAMS " count", .is_random = true, .draw = draw_auto_augment)

enum { SEVERITY = OWN_ARGS, WIDTH, DEPTH, ALPHA };

static void draw_aug_mix(const FlNode *node, FlDraw *draw)
{
    int width = (int)node->arg[WIDTH], depth = (int)node->arg[DEPTH];
    double split[2], weights[FL_MAX_SUMMANDS];
    FlSpareNormal spare = {0};
    fl_torch_dirichlet(&draw->random, &spare, node->arg[ALPHA], split, 2);
    fl_torch_dirichlet(&draw->random, &spare, node->arg[ALPHA], weights + 1, width);
    weights[0] = split[0];

    FlStep *summands[FL_MAX_SUMMANDS] = {fl_chain_end(draw)};
    draw->reference.on_tensor = true; /* Even a PIL image is augmented as a tensor. */
    for (int i = 1; i <= width; i++) {
        fl_chain_from(draw, summands[0]);
        for (int left = depth > 0 ? depth : 1 + fl_torch_randint(&draw->random, 3); left > 0;
             left--)
            apply_any(node, draw, (int)node->arg[SEVERITY]);
        summands[i] = fl_chain_end(draw);
        weights[i] = (float)weights[i] * (float)split[1];
    }
    draw->reference = node->reference;
    fl_draw_weighted_sum(draw, summands, weights, 1 + width);
}

FL_OP(aug_mix, .params = SPACE_PARAMS " severity width depth alpha", .is_random = true,
      .draw = draw_aug_mix)
