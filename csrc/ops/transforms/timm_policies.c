/* Implements timm's RandAugment, AutoAugment and AugMix, on PIL images. Their children are its
 * AugmentOps. */
#include <assert.h>
#include <math.h>

#include "base/numeric.h"
#include "ops/chains.h"
#include "ops/color.h"
#include "ops/variates.h"
#include "ops/warp.h"

enum { AMOUNT, SOLARIZE_ADD_BELOW = 128 };

static FlStatus solarize_add(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    (void)wanted;
    FlLevelTable table;
    int amount = (int)step->arg[AMOUNT];
    for (int c = 0; c < FL_MAX_CHANNELS; c++)
        for (int i = 0; i < 256; i++)
            table.level[c][i] = (uint8_t)(i < SOLARIZE_ADD_BELOW ? fl_min(i + amount, 255) : i);
    return fl_tile_map_levels(tile, &table, arena);
}

static const FlPrimitive solarize_add_step = {
    .name = "solarize_add",
    .params = "amount",
    .defers = FL_PENDING_MIRROR | FL_PENDING_LEVELS,
    .run = solarize_add,
};

/* The order is shared with fastloader/_adapters/timm/transforms.py. */
typedef enum Function {
    SHEAR_X,
    SHEAR_Y,
    TRANSLATE_X_ABS,
    TRANSLATE_Y_ABS,
    TRANSLATE_X_REL,
    TRANSLATE_Y_REL,
    ROTATE,
    BRIGHTNESS,
    COLOR,
    DESATURATE,
    CONTRAST,
    SHARPNESS,
    POSTERIZE,
    SOLARIZE,
    SOLARIZE_ADD,
    AUTO_CONTRAST,
    EQUALIZE,
    INVERT,
    GAUSSIAN_BLUR,
    GAUSSIAN_BLUR_RAND,
} Function;

#define OPERATION_PARAMS                                                                           \
    "function p magnitude deviation max_magnitude "                                                \
    "base reach is_whole is_signed least most " FL_WARP_STYLE_PARAMS
enum { FUNCTION, PROBABILITY, MAGNITUDE, DEVIATION, MAX_MAGNITUDE };
enum { BASE = MAX_MAGNITUDE + 1, REACH, IS_WHOLE, IS_SIGNED, LEAST, MOST, STYLE };

/* If the node's list holds filters, one of them is used. */
static void warp(const FlNode *node, FlDraw *draw, Function function, double value)
{
    FlWarpStyle style = fl_warp_style(&node->arg[STYLE]);
    if (node->list_length > 0)
        style.filter = (FlFilter)node->list[fl_python_randrange(&draw->random, node->list_length)];
    if (function == ROTATE) {
        fl_draw_rotate(draw, value, false, NULL, style);
        return;
    }
    static const int entry[] = {[SHEAR_X] = 1,         [SHEAR_Y] = 3,
                                [TRANSLATE_X_ABS] = 2, [TRANSLATE_Y_ABS] = 5,
                                [TRANSLATE_X_REL] = 2, [TRANSLATE_Y_REL] = 5};
    if (function == TRANSLATE_X_REL || function == TRANSLATE_Y_REL)
        value *= function == TRANSLATE_X_REL ? draw->canvas.width : draw->canvas.height;
    double matrix[] = {1, 0, 0, 0, 1, 0};
    matrix[entry[function]] = value;
    fl_draw_pillow_affine(draw, matrix, style);
}

/* The node's child is a PILGaussianBlur, which draws a radius between its two arguments. */
static void blur(const FlNode *node, FlDraw *draw, double least, double most)
{
    FlNode child = node->children[0];
    child.arg[0] = least;
    child.arg[1] = most;
    child.op->draw(&child, draw);
}

static void blur_without_drawing(const FlNode *node, FlDraw *draw, double radius)
{
    FlRandom random = draw->random;
    draw->random = (FlRandom){0};
    blur(node, draw, radius, radius);
    draw->random = random;
}

static void apply(const FlNode *node, FlDraw *draw, double value)
{
    Function function = (Function)node->arg[FUNCTION];
    switch (function) {
    case BRIGHTNESS:
        fl_draw_brightness(draw, value);
        break;
    case COLOR:
    case DESATURATE:
        fl_draw_saturation(draw, function == COLOR ? value : fmax(1 - value, 0));
        break;
    case CONTRAST:
        fl_draw_contrast(draw, value);
        break;
    case SHARPNESS:
        fl_draw_sharpness(draw, value);
        break;
    case POSTERIZE:
        fl_draw_posterize(draw, (int)value);
        break;
    case SOLARIZE:
        fl_draw_solarize(draw, value);
        break;
    case SOLARIZE_ADD:
        FL_DRAW_STEP(draw, &solarize_add_step, value);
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
    case GAUSSIAN_BLUR:
        blur_without_drawing(node, draw, value);
        break;
    case GAUSSIAN_BLUR_RAND:
        blur(node, draw, 0.1, 2 * value);
        break;
    default:
        warp(node, draw, function, value);
    }
}

static void maybe_apply(const FlNode *node, FlDraw *draw, FlSpareNormal *spare)
{
    const double *arg = node->arg;
    FlRandom *random = &draw->random;
    if (arg[PROBABILITY] < 1 && fl_random_double(random, FL_GENERATOR_PYTHON) > arg[PROBABILITY])
        return;
    double magnitude = arg[MAGNITUDE];
    if (isinf(arg[DEVIATION]))
        magnitude = fl_python_uniform(random, 0, magnitude);
    else if (arg[DEVIATION] > 0)
        magnitude += fl_python_gauss(random, spare) * arg[DEVIATION];

    double offset = fmax(0, fmin(magnitude, arg[MAX_MAGNITUDE])) / 10 * arg[REACH];
    if (arg[IS_WHOLE] != 0)
        offset = trunc(offset);
    if (arg[IS_SIGNED] != 0 && fl_random_double(random, FL_GENERATOR_PYTHON) > 0.5)
        offset = -offset;
    apply(node, draw, fmax(arg[LEAST], fmin(arg[BASE] + offset, arg[MOST])));
}

static void draw_operation(const FlNode *node, FlDraw *draw)
{
    maybe_apply(node, draw, &(FlSpareNormal){0});
}

FL_OP(timm_operation, .params = OPERATION_PARAMS, .is_random = true, .draw = draw_operation)

/* Applies `count` of the children: distinct ones if the node's list holds their weights. */
static void apply_some(const FlNode *node, FlDraw *draw, int count, FlSpareNormal *spare)
{
    int *chosen = fl_draw_alloc(draw, count * sizeof *chosen);
    double *weights = fl_draw_alloc(draw, node->list_length * sizeof *weights);
    if (!chosen || !weights)
        return;
    memcpy(weights, node->list, node->list_length * sizeof *weights);
    if (node->list_length > 0)
        fl_numpy_choose_distinct(&draw->random, weights, node->list_length, chosen, count);
    else
        for (int i = 0; i < count; i++)
            chosen[i] = fl_numpy_randint(&draw->random, node->child_count);
    for (int i = 0; i < count; i++)
        maybe_apply(&node->children[chosen[i]], draw, spare);
}

static void draw_rand_augment(const FlNode *node, FlDraw *draw)
{
    apply_some(node, draw, (int)node->arg[0], &(FlSpareNormal){0});
}

FL_OP(timm_rand_augment, .params = "count", .is_random = true, .draw = draw_rand_augment)

/* Here each child is a sequence of operations. */
static void draw_auto_augment(const FlNode *node, FlDraw *draw)
{
    const FlNode *chosen = &node->children[fl_python_randrange(&draw->random, node->child_count)];
    FlSpareNormal spare = {0};
    for (int i = 0; i < chosen->child_count; i++)
        maybe_apply(&chosen->children[i], draw, &spare);
}

FL_OP(timm_auto_augment, .params = "", .is_random = true, .draw = draw_auto_augment)

enum { WIDTH, DEPTH, ALPHA, BLENDS_IN_TURN };

/* Draws the chains' weights, and returns the share of their sum in the result. */
static float draw_weights(const FlNode *node, FlRandom *random, double *weights)
{
    int width = (int)node->arg[WIDTH];
    if (node->arg[ALPHA] == 1) {
        fl_numpy_flat_dirichlet(random, weights, width);
        return (float)fl_numpy_flat_beta(random);
    }
    double split[2];
    FlSpareNormal spare = {0};
    fl_torch_dirichlet(random, &spare, node->arg[ALPHA], weights, width);
    fl_torch_dirichlet(random, &spare, node->arg[ALPHA], split, 2);
    return (float)split[0];
}

/* Makes up for the fading of each chain by those after it. */
static void weigh_for_turns(double *weights, int count, float share)
{
    float left = 1;
    for (int i = count - 1; i >= 0; i--) {
        float weight = left > 0 ? (float)weights[i] * share / left : 0;
        left *= 1 - weight;
        weights[i] = fminf(weight, 1);
    }
}

static void draw_aug_mix(const FlNode *node, FlDraw *draw)
{
    int width = (int)node->arg[WIDTH], depth = (int)node->arg[DEPTH];
    assert(width >= 1 && width <= FL_MAX_SUMMANDS);
    double weights[FL_MAX_SUMMANDS];
    float share = draw_weights(node, &draw->random, weights);
    FlStep *start = fl_chain_end(draw), *chains[FL_MAX_SUMMANDS];
    FlSpareNormal spare = {0};
    for (int i = 0; i < width; i++) {
        apply_some(node, draw, depth > 0 ? depth : 1 + fl_numpy_randint(&draw->random, 3), &spare);
        chains[i] = fl_chain_end(draw);
        fl_chain_from(draw, start);
    }
    if (node->arg[BLENDS_IN_TURN] != 0) {
        weigh_for_turns(weights, width, share);
        for (int i = 0; i < width; i++)
            fl_draw_cross_fade(draw, fl_chain_end(draw), chains[i], weights[i]);
    } else {
        fl_draw_weighted_sum(draw, chains, weights, width);
        fl_draw_cross_fade(draw, start, fl_chain_end(draw), share);
    }
}

FL_OP(timm_aug_mix, .params = "width depth alpha blends_in_turn", .is_random = true,
      .draw = draw_aug_mix)
