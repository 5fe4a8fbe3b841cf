#include "ops/kernels/color.h"

#include <string.h>

#include "kernels/harness.h"

static FlImage any_image(Trial *trial, int channels, int depth)
{
    int width = random_size(&trial->random, trial->round % 16 ? 200 : 2200);
    int height = random_size(&trial->random, 6);
    trial_describe(trial, "%dx%d, %d channels of depth %d", width, height, channels, depth);
    return trial_image(trial, width, height, channels, depth);
}

/* Every colour that has this level in this channel. */
static FlImage colours_with(Trial *trial, int channel, int level)
{
    FlImage image = trial_fresh_image(trial, 256, 256, 3, 1);
    for (int y = 0; y < 256; y++) {
        memset(fl_image_row(&image, channel, y), level, 256);
        memset(fl_image_row(&image, (channel + 1) % 3, y), y, 256);
        for (int x = 0; x < 256; x++)
            fl_image_row(&image, (channel + 2) % 3, y)[x] = x;
    }
    return image;
}

static int any_depth(Trial *trial)
{
    return random_one_in(&trial->random, 4) ? 4 : 1;
}

static FlImage result_for(Trial *trial, const FlImage *source, int channels)
{
    return trial_fresh_image(trial, source->width, source->height, channels, source->depth);
}

static FlColorMath any_math(Trial *trial, FlColorMath last)
{
    return (FlColorMath)random_int(&trial->random, FL_MATH_PILLOW, last);
}

/* Tenths land on whole levels, where the last bit decides. */
static FlBlend any_blend(Trial *trial, FlColorMath last)
{
    double factor = trial->round % 2 ? random_int(&trial->random, 0, 30) / 10.0
                                     : random_real(&trial->random, 0, trial->round % 8 ? 2 : 1e6);
    return fl_blend_by(any_math(trial, last), factor);
}

KERNEL_CHECK(color_grey, 300)
{
    FlImage source = any_image(trial, 3, any_depth(trial)), result = result_for(trial, &source, 1);
    FlColorMath math = any_math(trial, FL_MATH_TENSOR_V2);
    fl_grey(&source, math, &result);
    trial_output_image(trial, &result);
    double sum = fl_grey_sum(&source, math);
    CHECK(sum == fl_grey_sum(&result, math));
    trial_output(trial, &sum, sizeof sum);
}

KERNEL_CHECK(color_saturate, 300)
{
    FlImage source = any_image(trial, 3, any_depth(trial)), result = result_for(trial, &source, 3);
    fl_saturate(&source, any_blend(trial, FL_MATH_TENSOR_V2), &result);
    trial_output_image(trial, &result);
}

KERNEL_CHECK(color_blend_values, 200)
{
    FlImage source = any_image(trial, 1, 4);
    FlImage row = trial_fresh_image(trial, source.width, 1, 1, 4);
    memcpy(row.plane[0], source.plane[0], source.width * sizeof(float));
    float other = (float)random_real(&trial->random, 0, 1);
    fl_blend_values((float *)row.plane[0], row.width, other, any_blend(trial, FL_MATH_TENSOR_V2));
    trial_output_image(trial, &row);
}

KERNEL_CHECK(color_sharpen, 400)
{
    FlImage source = any_image(trial, trial->round % 3 ? 3 : 1, any_depth(trial));
    FlImage result = result_for(trial, &source, source.channels);
    fl_sharpen(&source, any_blend(trial, FL_MATH_SHARPNESS_V2), &result);
    trial_output_image(trial, &result);
}

/* The vector levels replace most factors by fixed-point ones. That is hardest near fractions. */
KERNEL_CHECK(color_saturate_near_fractions, 150)
{
    FlImage source = colours_with(trial, 2, random_int(&trial->random, 0, 255));
    FlImage result = result_for(trial, &source, 3);
    double factor = (double)random_int(&trial->random, 1, 300) / random_int(&trial->random, 1, 200);
    factor *= 1 + ldexp(random_real(&trial->random, -1, 1), -random_int(&trial->random, 12, 24));
    trial_describe(trial, "factor %.9g", factor);
    fl_saturate(&source, fl_blend_by(FL_MATH_PILLOW, factor), &result);
    trial_output_image(trial, &result);
}

KERNEL_CHECK(color_hue, 500)
{
    FlImage source = any_image(trial, 3, any_depth(trial)), result = result_for(trial, &source, 3);
    FlColorMath math = any_math(trial, FL_MATH_TENSOR_V2);
    fl_shift_hue(&source, fl_hue_shift_by(math, random_real(&trial->random, -0.5, 0.5)), &result);
    trial_output_image(trial, &result);
}

/* The vector levels reach Pillow's results by other arithmetic, so no colour is left out. */
KERNEL_CHECK(color_hue_of_every_colour, 256)
{
    FlImage source = colours_with(trial, 0, trial->round);
    FlImage result = result_for(trial, &source, 3);
    double turns = random_real(&trial->random, -0.5, 0.5);
    trial_describe(trial, "red %d, shifted by %f", trial->round, turns);
    fl_shift_hue(&source, fl_hue_shift_by(FL_MATH_PILLOW, turns), &result);
    trial_output_image(trial, &result);
}

KERNEL_CHECK(color_range, 300)
{
    FlImage image = any_image(trial, 1, 1);
    FlExtremes range = fl_channel_range(&image, 0);
    uint64_t counts[256], inside = 0;
    fl_histogram(&image, 0, counts);
    for (int i = (int)range.least; i <= (int)range.most; i++)
        inside += counts[i];
    CHECK_EQUAL(inside, (uint64_t)image.width * image.height);
    CHECK(counts[(int)range.least] > 0 && counts[(int)range.most] > 0);
    trial_output(trial, &range, sizeof range);
}

static void time_passes(Trial *trial, const char *whose, FlColorMath math, int depth)
{
    FlImage source = trial_image(trial, 224, 224, 3, depth), result = result_for(trial, &source, 3);
    char label[64];
#define LABEL(what) (snprintf(label, sizeof label, "%s 224x224 %s", what, whose), label)
    TIME(trial, LABEL("grey")) {
        fl_grey(&source, math, &result);
    }
    TIME(trial, LABEL("grey sum")) {
        fl_grey_sum(&source, math);
    }
    TIME(trial, LABEL("saturate")) {
        fl_saturate(&source, fl_blend_by(math, 1.2345), &result);
    }
    TIME(trial, LABEL("sharpen")) {
        fl_sharpen(&source, fl_blend_by(math, 1.2345), &result);
    }
    TIME(trial, LABEL("hue")) {
        fl_shift_hue(&source, fl_hue_shift_by(math, 0.1), &result);
    }
    TIME(trial, LABEL("range")) {
        for (int c = 0; c < 3; c++)
            fl_channel_range(&source, c);
    }
}

KERNEL_TIMING(color)
{
    time_passes(trial, "Pillow", FL_MATH_PILLOW, 1);
    time_passes(trial, "v1 uint8", FL_MATH_TENSOR_V1, 1);
    time_passes(trial, "v2 uint8", FL_MATH_TENSOR_V2, 1);
    time_passes(trial, "v2 float32", FL_MATH_TENSOR_V2, 4);
    FlImage source = trial_image(trial, 224, 224, 3, 1);
    uint64_t counts[256];
    TIME(trial, "histograms 224x224") {
        for (int c = 0; c < 3; c++)
            fl_histogram(&source, c, counts);
    }
}
