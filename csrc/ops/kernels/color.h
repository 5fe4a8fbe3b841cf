/* Declares whole-image passes that mix channels or neighbours, and statistics of images.
 *
 * Images hold uint8, or float32 from 0 to 1, which only tensors do. Each `result` is fresh from
 * fl_image_alloc, with the size and depth of `source`. */
#ifndef FL_OPS_KERNELS_COLOR_H
#define FL_OPS_KERNELS_COLOR_H

#include <math.h>

#include "base/image.h"
#include "base/numeric.h"
#include "ops/kernels/pillow_math.h"

/* Says which library's order of operations, and so whose rounding, to follow. */
typedef enum FlColorMath {
    FL_MATH_PILLOW,
    FL_MATH_TENSOR_V1,
    FL_MATH_TENSOR_V2,
    FL_MATH_SHARPNESS_V2, /* This is only for blends, since v2's sharpness has its own formula. */
} FlColorMath;

/* A blend computes factor * value + (1 - factor) * other, for a factor up to a million. */
typedef struct FlBlend {
    FlColorMath math;
    float factor, rest;
    int fixed; /* See with_fixed_factor in color.c. */
} FlBlend;

typedef struct FlHueShift {
    FlColorMath math;
    float turns; /* Tensors use this. */
    int steps;   /* Pillow uses this, from 0 to 255. */
} FlHueShift;

typedef struct FlExtremes {
    float least, most;
} FlExtremes;

static inline FlBlend fl_blend_by(FlColorMath math, double factor)
{
    return (FlBlend){math, (float)factor, (float)(1 - factor), 0};
}

/* `turns` is from -0.5 to 0.5. */
static inline FlHueShift fl_hue_shift_by(FlColorMath math, double turns)
{
    return (FlHueShift){math, (float)turns, (int)(turns * 255) & 255};
}

/* Truncates and saturates a value that an int can hold. */
static inline uint8_t fl_to_level(float value)
{
    return fl_clamp((int)value, 0, 255);
}

/* Keeps NaN, as torch.clamp does. */
static inline float fl_clamp_unit(float value)
{
    value = value < 0 ? 0 : value;
    return value > 1 ? 1 : value;
}

static inline uint8_t fl_blend_level(float value, float other, FlBlend blend)
{
    if (blend.math == FL_MATH_PILLOW)
        return fl_to_level(FL_PILLOW_MULTIPLY_ADD(blend.factor, value - other, other));
    if (blend.math == FL_MATH_TENSOR_V1)
        return fl_to_level(blend.factor * value + blend.rest * other);
    /* torch fuses add(alpha=...). */
    if (blend.math == FL_MATH_TENSOR_V2)
        return fl_to_level(fmaf(blend.rest, other, blend.factor * value));
    return fl_to_level(fmaf(blend.rest, other - value, value));
}

static inline float fl_blend_real(float value, float other, FlBlend blend)
{
    return fl_clamp_unit(blend.factor * value + blend.rest * other);
}

/* These work in place, on a table or a fresh row, and write up to a multiple of FL_SLACK bytes. */
void fl_blend_values(float *values, int count, float other, FlBlend blend);

/* Converts three channels to one. */
void fl_grey(const FlImage *source, FlColorMath math, const FlImage *result);

/* Blends each of three channels with the grey. */
void fl_saturate(const FlImage *source, FlBlend blend, const FlImage *result);

/* The source must have three channels. */
void fl_shift_hue(const FlImage *source, FlHueShift shift, const FlImage *result);

/* Blends with a smoothed copy, whose outermost pixels are the source's. */
void fl_sharpen(const FlImage *source, FlBlend blend, const FlImage *result);

/* Sums the one channel, or the grey of three. The sum is exact for uint8. */
double fl_grey_sum(const FlImage *image, FlColorMath math);

FlExtremes fl_channel_range(const FlImage *image, int channel);

/* The image must be uint8. */
void fl_histogram(const FlImage *image, int channel, uint64_t counts[256]);

#endif
