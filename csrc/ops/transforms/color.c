/* Implements ColorJitter, and the other transforms that change colours. */
#include "ops/color.h"

#include "ops/calls.h"

enum { BRIGHTNESS, CONTRAST, SATURATION, HUE, ADJUSTMENTS };

/* An adjustment that is switched off has bounds that are not numbers. */
#define RANGE_PARAMS                                                                               \
    "brightness_min brightness_max contrast_min contrast_max "                                     \
    "saturation_min saturation_max hue_min hue_max"
enum { DISTORT_PROBABILITY = 2 * ADJUSTMENTS };

static double draw_amount(const FlNode *node, FlDraw *draw, int adjustment)
{
    double low = node->arg[2 * adjustment], high = node->arg[2 * adjustment + 1];
    return isnan(low) ? NAN : fl_torch_uniform(&draw->random, low, high);
}

static void adjust(FlDraw *draw, const int order[ADJUSTMENTS], const double amounts[ADJUSTMENTS])
{
    static void (*const steps[ADJUSTMENTS])(FlDraw *, double) = {
        fl_draw_brightness, fl_draw_contrast, fl_draw_saturation, fl_draw_hue};
    for (int i = 0; i < ADJUSTMENTS; i++)
        if (!isnan(amounts[order[i]]))
            steps[order[i]](draw, amounts[order[i]]);
}

static void draw_color_jitter(const FlNode *node, FlDraw *draw)
{
    int order[ADJUSTMENTS];
    double amounts[ADJUSTMENTS];
    fl_torch_randperm(&draw->random, order, ADJUSTMENTS);
    for (int i = 0; i < ADJUSTMENTS; i++)
        amounts[i] = draw_amount(node, draw, i);
    adjust(draw, order, amounts);
}

FL_OP(color_jitter, .params = RANGE_PARAMS, .is_random = true, .draw = draw_color_jitter)

static void draw_channel_permutation(const FlNode *node, FlDraw *draw)
{
    (void)node;
    int order[FL_MAX_CHANNELS];
    fl_torch_randperm(&draw->random, order, draw->canvas.channels);
    fl_draw_permute_channels(draw, order);
}

FL_OP(channel_permutation, .params = "", .is_random = true, .draw = draw_channel_permutation)

static void draw_photometric_distort(const FlNode *node, FlDraw *draw)
{
    static const int contrast_early[] = {BRIGHTNESS, CONTRAST, SATURATION, HUE};
    static const int contrast_late[] = {BRIGHTNESS, SATURATION, HUE, CONTRAST};
    float p = (float)node->arg[DISTORT_PROBABILITY];
    double amounts[ADJUSTMENTS];
    for (int i = 0; i < ADJUSTMENTS; i++)
        amounts[i] = fl_torch_rand(&draw->random) < p ? draw_amount(node, draw, i) : NAN;
    adjust(draw, fl_torch_rand(&draw->random) < 0.5f ? contrast_early : contrast_late, amounts);
    if (fl_torch_rand(&draw->random) < p)
        draw_channel_permutation(node, draw);
}

FL_OP(photometric_distort, .params = RANGE_PARAMS " p", .is_random = true,
      .draw = draw_photometric_distort)

enum { PROBABILITY, AMOUNT };

/* Defines the operation random_NAME, which does `call` with the probability p. */
#define SOMETIMES(name, more_params, call)                                                         \
    static void draw_random_##name(const FlNode *node, FlDraw *draw)                               \
    {                                                                                              \
        if (fl_torch_rand(&draw->random) < (float)node->arg[PROBABILITY])                          \
            (call);                                                                                \
    }                                                                                              \
    FL_OP(random_##name, .params = "p" more_params, .is_random = true, .draw = draw_random_##name)

SOMETIMES(grayscale, "", fl_draw_grayscale(draw, draw->canvas.channels))
SOMETIMES(invert, "", fl_draw_invert(draw))
SOMETIMES(autocontrast, "", fl_draw_autocontrast(draw))
SOMETIMES(equalize, "", fl_draw_equalize(draw))
SOMETIMES(posterize, " bits", fl_draw_posterize(draw, (int)node->arg[AMOUNT]))
SOMETIMES(solarize, " threshold", fl_draw_solarize(draw, node->arg[AMOUNT]))
SOMETIMES(sharpness, " factor", fl_draw_sharpness(draw, node->arg[AMOUNT]))

enum { CHANNELS };

static void draw_grayscale(const FlNode *node, FlDraw *draw)
{
    fl_draw_grayscale(draw, (int)node->arg[CHANNELS]);
}

FL_OP(grayscale, .params = "channels", .draw = draw_grayscale)

/* Defines a call with at most one argument, which is from `low` to `high`. */
#define ADJUSTMENT(identifier, param, low, high, adding)                                           \
    static void call_##identifier(const FlCall *call, FlDraw *draw)                                \
    {                                                                                              \
        double amount = call->arg[0];                                                              \
        if (amount < (low) || amount > (high))                                                     \
            fl_draw_fail(draw, #identifier " takes a number from %g to %g", 1.0 * (low),           \
                         1.0 * (high));                                                            \
        (adding);                                                                                  \
    }                                                                                              \
    FL_CALL(identifier, .params = (param), .takes = FL_TAKES_UINT8, .add = call_##identifier)

ADJUSTMENT(brightness, "factor", 0, 1e6, fl_draw_brightness(draw, amount))
ADJUSTMENT(contrast, "factor", 0, 1e6, fl_draw_contrast(draw, amount))
ADJUSTMENT(saturation, "factor", 0, 1e6, fl_draw_saturation(draw, amount))
ADJUSTMENT(sharpness, "factor", 0, 1e6, fl_draw_sharpness(draw, amount))
ADJUSTMENT(hue, "shift", -0.5, 0.5, fl_draw_hue(draw, amount))
ADJUSTMENT(posterize, "bits", 0, 8, fl_draw_posterize(draw, (int)amount))
ADJUSTMENT(solarize, "threshold", -1e6, 1e6, fl_draw_solarize(draw, amount))
ADJUSTMENT(invert, "", 0, 0, fl_draw_invert(draw))
ADJUSTMENT(autocontrast, "", 0, 0, fl_draw_autocontrast(draw))
ADJUSTMENT(equalize, "", 0, 0, fl_draw_equalize(draw))

static void call_grayscale(const FlCall *call, FlDraw *draw)
{
    if (call->arg[CHANNELS] != 1 && call->arg[CHANNELS] != 3)
        fl_draw_fail(draw, "an image has 1 or 3 channels");
    if (draw->canvas.channels == 3 && draw->canvas.dtype != FL_UINT8)
        fl_draw_fail(draw, "the grey of floats is not exact");
    fl_draw_grayscale(draw, (int)call->arg[CHANNELS]);
}

FL_CALL(grayscale, .params = "channels", .add = call_grayscale)
